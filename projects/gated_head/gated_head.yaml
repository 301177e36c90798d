# The boxes-only model, with this project's head and loss.
_BASE_: configs/sgg_boxes.yaml
MODEL:
  RELATION:
    ALGORITHM: gated
    FREQUENCY_BIAS: False
  GATED_HEAD:
    HIDDEN_DIM: 32
  CRITERION:
    NAME: focal
DATASETS:
  TRAIN: demo_train
  TEST: demo_test
SOLVER:
  MAX_ITER: 300
