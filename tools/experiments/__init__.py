"""Reproduced experiments. Run each as `python -m tools.experiments.NAME`."""
