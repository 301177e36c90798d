# The relation stage alone, from labels and boxes: it needs no photos, and is scored on PredCls.
#   python main.py --config-file configs/sgg_boxes.yaml DATASETS.TRAIN train.jsonl DATASETS.TEST test.jsonl
MODEL:
  TRAINING: boxes
  RELATION:
    DIM: 128
    DROPOUT: 0.2
    FREQUENCY_TRUST: 0.35
DATALOADER:
  NUM_WORKERS: 0
SOLVER:
  OPTIMIZER: AdamW
  BASE_LR: 0.002
  WEIGHT_DECAY: 0.4
  LR_SCHEDULER_NAME: WarmupCosineLR
  WARMUP_ITERS: 100
  MAX_ITER: 3000
  IMS_PER_BATCH: 16
  CHECKPOINT_PERIOD: 1000
  CLIP_GRADIENTS:
    ENABLED: True
    CLIP_VALUE: 5.0
TEST:
  PRIOR_CAP: 0.05
  EVAL_PERIOD: 1000
  IMS_PER_BATCH: 8
