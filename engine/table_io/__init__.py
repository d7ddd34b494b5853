"""Reading table files into typed columns, and writing tables to files."""
