"""The trained model, its file format and the on-disk model library."""
