"""Training a small speaker network. The only code that imports PyTorch."""
