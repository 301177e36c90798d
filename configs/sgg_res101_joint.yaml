# The detector and the relation stage, trained together.
_BASE_: base_res101_c4.yaml
MODEL:
  TRAINING: joint
  WEIGHTS: detectron2://ImageNetPretrained/MSRA/R-101.pkl
TEST:
  DETECTIONS_PER_IMAGE: 32
