"""Cross-validation, performance metrics and cut-offs.

Throughout this package, `patient_indices` has shape (n_cases,) and identifies each case's patient, so that intervals
allow for repeated patients. None means that every case is a different patient. Intervals are 95% confidence intervals.
"""
