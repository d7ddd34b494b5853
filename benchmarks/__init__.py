"""Benchmarks of Needlepoint against other implementations. `python -m benchmarks --help` lists them."""
