"""Noise, channels and the grid of conditions."""
