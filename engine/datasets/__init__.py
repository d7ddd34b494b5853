"""Conversion of tables to datasets: column roles, quality and leakage checks, and patient grouping."""
