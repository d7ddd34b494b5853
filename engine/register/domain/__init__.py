"""The register's entities and their rules. No module here opens a file."""
