"""The public functions: files in, results out."""
