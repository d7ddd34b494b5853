"""Training of the nucleus segmentation network. Requires PyTorch, and is not part of the installed package."""
