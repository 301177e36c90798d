"""Benchmarks and reproduced experiments. Run them as `python -m tools.NAME`."""
