"""Sentences and report tables about the register: case reports, the audit and model monitoring."""
