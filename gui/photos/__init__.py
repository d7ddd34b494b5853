"""Widgets for measuring nuclei in photos: the viewer, scale calibration, and the review of one or many cases."""
