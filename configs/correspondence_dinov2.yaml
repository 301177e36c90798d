# A light head on frozen DINOv2 features: the model to use for `sgg transfer`.
_BASE_: correspondence.yaml
MODEL:
  FLOW:
    ENCODER: dinov2
    WIDTH: 64
    INPUT_SIZE: 224
INPUT:
  RANDOM_FLIP: none
QUARTETS:
  VARIANTS: 3  # few enough that each picture passes through the encoder only once
  MODELS_PER_PAIR: 5
  CUT_OUT: 0.0
LOSS:
  RENDERED: 0.0
  RETRIEVED: 0.0
SOLVER:
  MAX_ITER: 400
  IMITATION_FACTOR: 0.0
  CHECKPOINT_PERIOD: 200
TEST:
  EVAL_PERIOD: 200
