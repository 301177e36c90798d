# A scene-graph model for any data set, on a frozen OWL-ViT that is prompted with its class names.
# It learns from the training photos if they are there, and else from labels and boxes alone.
#   python main.py --config-file configs/sgg_owlvit.yaml DATASETS.TRAIN train.jsonl DATASETS.TEST test.jsonl
_BASE_: sgg_boxes.yaml
INPUT:
  BOX_JITTER: 0.05
MODEL:
  TRAINING: auto
  DETECTOR:
    NAME: open_vocabulary
    MODEL: google/owlvit-base-patch32
  ROI_HEADS:
    SCORE_THRESH_TEST: 0.001
    NMS_THRESH_TEST: 0.6
  RELATION:
    CHIRAL: True
    TASKS_TRAIN: [predcls, sgcls, sgdet]
    PIXEL_DROPOUT: 0.8
    CACHE_DIR: cache
SOLVER:
  RELATIONS:
    WEIGHT_DECAY: 2.0  # or a few hundred photos are learnt by heart
TEST:
  IMS_PER_BATCH: 4
