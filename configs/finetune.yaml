# Adapts the default model to your photos, classes and predicates; see docs/fine-tuning.md.
#   python main.py --config-file configs/finetune.yaml DATASETS.TRAIN train.jsonl DATASETS.TEST test.jsonl
_BASE_: default_model_boxes.yaml
INPUT:
  ZOOMED_VIEWS: 400
  BOX_JITTER: 0.1
MODEL:
  TRAINING: stepwise
  WEIGHTS: sgg://inference/default_model.pth
  DETECTOR:
    NAME: tuned
    MODEL: google/owlvit-base-patch32
    ZOOMS_TEST: 1
  ROI_HEADS:
    SCORE_THRESH_TEST: 0.001
    BOX_VOTING_TEST: 0.6
  RELATION:
    DROPOUT: 0.2
    PIXEL_DROPOUT: 0.5
    NODE_DROPOUT: 0.2
    CACHE_DIR: cache
  REPN:
    TOP_K: 256
    NMS_THRESH: 1.0
SOLVER:
  BASE_LR: 0.008
  WEIGHT_DECAY: 0.05
  MAX_ITER: 1200
  IMS_PER_BATCH: 8
  CHECKPOINT_PERIOD: 600
  AMP:
    ENABLED: True
  RELATIONS:
    STEP_FACTOR: 0.3  # longer overfits 50 photos
    BASE_LR: 0.002
    WEIGHT_DECAY: 2.0
TEST:
  DETECTIONS_PER_IMAGE: 48
  EVAL_PERIOD: 600
  IMS_PER_BATCH: 4
