"""Benchmarks: `make bench`, `make bench-long`, or `python -m tools.benchmarks NAME...`."""
