"""Converts results to sentences and report tables. Display text is never used as a key."""
