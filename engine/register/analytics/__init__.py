"""Read-only computations over the register: audit, monitoring, export and training tables."""
