"""Scene-graph data loading, and the training and test runs."""
