"""Cancellation, progress reporting and worker processes."""
