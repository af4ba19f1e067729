"""From samples to frames: spectra, cepstra, speech detection and measures of quality."""
