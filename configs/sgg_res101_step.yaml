# The relation stage, on the frozen detector that faster_rcnn_res101.yaml trained.
_BASE_: base_res101_c4.yaml
MODEL:
  TRAINING: relations
  DETECTOR_CONFIG: faster_rcnn_res101.yaml
SOLVER:
  MAX_ITER: 40000
  STEPS: (20000, 30000)
