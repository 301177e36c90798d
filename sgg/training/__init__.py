"""Config loading, the training loop, checkpoints and distribution. Nothing here knows a model."""
