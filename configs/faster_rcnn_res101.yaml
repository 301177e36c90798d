# The detector alone: the first half of stepwise training.
_BASE_: base_res101_c4.yaml
MODEL:
  TRAINING: detector
  WEIGHTS: detectron2://ImageNetPretrained/MSRA/R-101.pkl
