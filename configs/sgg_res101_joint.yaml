# The detector and the relation stage, trained together.
_BASE_: faster_rcnn_res101.yaml
MODEL:
  TRAINING: joint
