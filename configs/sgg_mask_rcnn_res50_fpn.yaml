# Mask R-CNN, ResNet-50 FPN, trained together with the relation stage. Every object needs a mask.
# Give the data with DATASETS.TRAIN and DATASETS.TEST.
MODEL:
  TRAINING: joint
  WEIGHTS: detectron2://ImageNetPretrained/MSRA/R-50.pkl
  MASK_ON: True
  BACKBONE:
    NAME: build_resnet_fpn_backbone
  RESNETS:
    DEPTH: 50
    OUT_FEATURES: [res2, res3, res4, res5]
  FPN:
    IN_FEATURES: [res2, res3, res4, res5]
  ANCHOR_GENERATOR:
    SIZES: [[32], [64], [128], [256], [512]]
  RPN:
    IN_FEATURES: [p2, p3, p4, p5, p6]
    PRE_NMS_TOPK_TRAIN: 2000
    PRE_NMS_TOPK_TEST: 1000
    POST_NMS_TOPK_TRAIN: 1000
    POST_NMS_TOPK_TEST: 300
  ROI_HEADS:
    NAME: StandardROIHeads
    IN_FEATURES: [p2, p3, p4, p5]
    SCORE_THRESH_TEST: 0.01
  ROI_BOX_HEAD:
    NAME: FastRCNNConvFCHead
    NUM_FC: 2
    POOLER_RESOLUTION: 7
  ROI_MASK_HEAD:
    NUM_CONV: 4
INPUT:
  MIN_SIZE_TRAIN: (600,)
  MAX_SIZE_TRAIN: 1024
  MIN_SIZE_TEST: 600
  MAX_SIZE_TEST: 1024
SOLVER:
  IMS_PER_BATCH: 8
  BASE_LR: 0.005
  MAX_ITER: 100000
  STEPS: (70000, 90000)
  CLIP_GRADIENTS:
    ENABLED: True
    CLIP_VALUE: 10.0
