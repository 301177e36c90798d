"""Times the whole product beside the yardstick Y. Run it as `python -m tools.benchmark`."""
