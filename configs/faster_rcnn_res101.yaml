# The detector alone: the first half of stepwise training.
_BASE_: base_res101_c4.yaml
MODEL:
  TRAINING: detector
  WEIGHTS: detectron2://ImageNetPretrained/MSRA/R-101.pkl
  ROI_HEADS:
    BATCH_SIZE_PER_IMAGE: 512
SOLVER:
  IMS_PER_BATCH: 6
TEST:
  DETECTIONS_PER_IMAGE: 100
