"""Conversion of results to sentences and report tables, and the state of the Patient page."""
