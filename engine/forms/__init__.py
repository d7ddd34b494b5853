"""Forms and their fields, value parsing, and cytology reporting systems."""
