"""Reports for printing and PDF export."""
