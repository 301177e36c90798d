# The default model's second stage: what pixels add to the first. See docs/model-card.md.
_BASE_: default_model_boxes.yaml
INPUT:
  RANDOM_FLIP: none
MODEL:
  TRAINING: relations
  DETECTOR:
    NAME: everyday
    MODEL: google/owlvit-base-patch32
  ROI_HEADS:
    SCORE_THRESH_TEST: 0.3
    NMS_THRESH_TEST: 0.4
  RELATION:
    USE_PIXELS: True
    TASKS_TRAIN: [predcls]
    CACHE_DIR: cache
  REPN:
    TOP_K: 256
SOLVER:
  TRAINABLE: [encoder.appearance., encoder.thin_map., encoder.union.]
  BASE_LR: 0.0001
  WARMUP_ITERS: 20
  MAX_ITER: 150
TEST:
  DETECTIONS_PER_IMAGE: 48
