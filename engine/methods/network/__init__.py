"""The back-propagation network, on all inputs or on those that MARS selects."""
