"""Applying a model to new cases: input checks, scoring, risk bands and explanations."""
