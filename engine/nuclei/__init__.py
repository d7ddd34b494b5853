"""Nucleus morphometry: segment and measure nuclei in photos or read them from exports, then summarise each case."""
