# What the three configs of graph-rcnn.pytorch share: Faster R-CNN, ResNet-101 C4, on VG150.
# The settings are the original's, but for those that docs/migrating.md lists.
MODEL:
  RESNETS:
    DEPTH: 101
  ROI_HEADS:
    BATCH_SIZE_PER_IMAGE: 256
DATASETS:
  TRAIN: (vg150_train,)
  TEST: (vg150_test,)
INPUT:
  MIN_SIZE_TRAIN: (800,)
  MAX_SIZE_TRAIN: 1024
  MIN_SIZE_TEST: 800
  MAX_SIZE_TEST: 1024
  RANDOM_FLIP: none
SOLVER:
  IMS_PER_BATCH: 8
  BASE_LR: 0.005
  WEIGHT_DECAY: 0.0005
  WARMUP_ITERS: 500
  WARMUP_FACTOR: 0.3333
  MAX_ITER: 100000
  STEPS: (70000, 90000)
  CLIP_GRADIENTS:
    ENABLED: True
    CLIP_VALUE: 10.0
