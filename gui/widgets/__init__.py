"""Widgets and widget factories that several pages share."""
