"""Dense correspondence."""
