"""Import of cases and final diagnoses from tables."""
