"""Gaussian mixtures, codebooks, speaker models and their scores."""
