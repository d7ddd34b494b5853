"""Erasure of a patient's data."""
