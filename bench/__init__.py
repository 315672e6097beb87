"""Benchmarks: `python -m bench` times the forests, and `python -m bench.accuracy` checks their scores."""
