# A small model that trains on a CPU: the detector, then the relation stage on the frozen detector.
#   python main.py --config-file configs/sgg_fast.yaml DATASETS.TRAIN train.jsonl DATASETS.TEST test.jsonl
MODEL:
  TRAINING: stepwise
  PIXEL_MEAN: [123.675, 116.28, 103.53]
  PIXEL_STD: [58.395, 57.12, 57.375]
  BACKBONE:
    NAME: build_timm_fpn_backbone
    FREEZE_AT: 0
  TIMM:
    NAME: convnext_atto.d2_in1k
    OUT_FEATURES: [res2, res3, res4, res5]
  FPN:
    IN_FEATURES: [res2, res3, res4, res5]
    OUT_CHANNELS: 64
  ANCHOR_GENERATOR:
    SIZES: [[16, 28, 48], [72, 104, 148], [208, 296, 420]]
    ASPECT_RATIOS: [[0.5, 1.0, 2.0]]
  RPN:
    IN_FEATURES: [p3, p4, p5]
    IOU_THRESHOLDS: [0.3, 0.6]
    PRE_NMS_TOPK_TRAIN: 400
    PRE_NMS_TOPK_TEST: 400
    POST_NMS_TOPK_TRAIN: 200
    POST_NMS_TOPK_TEST: 150
  ROI_HEADS:
    NAME: StandardROIHeads
    IN_FEATURES: [p2, p3, p4, p5]
    BATCH_SIZE_PER_IMAGE: 96
    POSITIVE_FRACTION: 0.4
    SCORE_THRESH_TEST: 0.02
    NMS_THRESH_TEST: 0.7
    SOFT_NMS_TEST: 0.3
    BOX_VOTING_TEST: 0.7
  ROI_BOX_HEAD:
    NAME: FastRCNNConvFCHead
    NUM_FC: 2
    FC_DIM: 512
    POOLER_RESOLUTION: 7
    POOLER_SAMPLING_RATIO: 1
    CLS_AGNOSTIC_BBOX_REG: True
  RELATION:
    DIM: 128
    DROPOUT: 0.2
    PIXEL_DROPOUT: 0.5
    NODE_DROPOUT: 0.2
    CACHE_DIR: cache
  REPN:
    NMS_THRESH: 1.0  # off: it would drop the stacked objects that soft NMS keeps
INPUT:
  FORMAT: RGB
  MIN_SIZE_TRAIN: [400, 440, 480, 520, 560, 600, 640, 680, 740, 800]
  MAX_SIZE_TRAIN: 1333
  WINDOW: [256, 384]
  COLOR_JITTER: 0.3
  BOX_JITTER: 0.1
  MIN_SIZE_TEST: 552
  MAX_SIZE_TEST: 1333
DATALOADER:
  NUM_WORKERS: 0
SOLVER:
  OPTIMIZER: AdamW
  BASE_LR: 0.0008
  WEIGHT_DECAY: 0.05
  LR_SCHEDULER_NAME: WarmupCosineLR
  WARMUP_ITERS: 100
  MAX_ITER: 1500
  IMS_PER_BATCH: 8
  CHECKPOINT_PERIOD: 500
  AMP:
    ENABLED: True
  CLIP_GRADIENTS:
    ENABLED: True
    CLIP_VALUE: 5.0
  RELATIONS:
    STEP_FACTOR: 0.6  # longer overfits a few hundred photos
    IMS_PER_BATCH: 8
    BASE_LR: 0.002
    WEIGHT_DECAY: 2.0
TEST:
  EVAL_PERIOD: 500
