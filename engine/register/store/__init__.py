"""SQLite storage for the register. All SQL is in this package."""
