"""Benchmarks, reproduced experiments and the recipe of the default model."""
