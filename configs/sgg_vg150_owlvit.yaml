# VG150 on a frozen OWL-ViT. It has not been run, and its schedule is a guess.
# The cache takes about 50 GB; MODEL.TRAINING boxes needs none, and reads no training photos.
_BASE_: sgg_owlvit.yaml
MODEL:
  DETECTOR:
    SYNONYMS: ["glass: glasses", "jean: jeans", "pant: pants", "short: shorts", "ski: skis"]
  RELATION:
    DIM: 256
    PIXEL_DROPOUT: 0.2
DATASETS:
  TRAIN: (vg150_train,)
  TEST: (vg150_test,)
SOLVER:
  MAX_ITER: 40000
  WEIGHT_DECAY: 0.05
  CHECKPOINT_PERIOD: 5000
  RELATIONS:
    WEIGHT_DECAY: 0.05
