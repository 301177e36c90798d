"""Training and testing: one experiment runner and one loop for every kind of model."""
