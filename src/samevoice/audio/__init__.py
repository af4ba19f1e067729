"""Decoding, resampling and encoding."""
