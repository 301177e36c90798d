"""From data sets to batches: samples, augmentation, their order and the cache."""
