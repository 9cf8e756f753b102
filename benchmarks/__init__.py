"""Benchmarks of each feature against a reference implementation. Run them with `make benchmark`."""
