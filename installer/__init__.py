"""Builds standalone applications and installers, which need no Python installation."""
