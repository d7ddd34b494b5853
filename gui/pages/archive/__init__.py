"""The page that imports a table of past cases."""
