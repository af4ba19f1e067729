"""From embeddings to calibrated scores: projection, PLDA, quality, cohorts, calibration."""
