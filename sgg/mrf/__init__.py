"""Binary Markov random fields."""
