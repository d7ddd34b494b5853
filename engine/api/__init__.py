"""The Python API, on which the command line is built. pandas is imported only when a DataFrame is used."""
