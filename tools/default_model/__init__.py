"""Training and measuring the model that `sgg predict` ships with."""
