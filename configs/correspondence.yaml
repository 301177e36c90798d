# Zhou et al.'s network, from scratch, on 20 photos and the car meshes. See docs/correspondence.md.
MODEL:
  META_ARCHITECTURE: CycleCorrespondence
  FLOW:
    ENCODER: paper
    WIDTH: 256
DATASETS:
  MESHES: data/meshes/car
  TRAIN: data/willow/Car:1-20
  VAL: data/willow/Car:1-20  # the same photos; only validation reads their keypoints
  TEST: data/willow/Car:21-40
RETRIEVAL:
  STRETCHES: (1.1, 1.4)  # these meshes are stubbier than real cars
LOSS:
  RENDERED: 1.0
  RETRIEVED: 1.0
DATALOADER:
  NUM_WORKERS: 0
SOLVER:
  OPTIMIZER: AdamW
  BASE_LR: 0.001
  WEIGHT_DECAY: 0.05
  LR_SCHEDULER_NAME: WarmupCosineLR
  WARMUP_ITERS: 50
  IMS_PER_BATCH: 8
  MAX_ITER: 4000
  IMITATION_FACTOR: 0.05
  CHECKPOINT_PERIOD: 1000
  AMP:
    ENABLED: true
TEST:
  EVAL_PERIOD: 1000
