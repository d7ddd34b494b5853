"""Conversions from released register formats to the current one."""
