# The default model's first stage: relations from names and boxes. See docs/model-card.md.
_BASE_: sgg_open_vocabulary.yaml
INPUT:
  BOX_JITTER: 0.05
MODEL:
  RELATION:
    DIM: 192
    CHIRAL: False
    TEXT:
      PREDICATES: True
  REPN:
    TOP_K: 96
SOLVER:
  WEIGHT_DECAY: 0.1
  MAX_ITER: 5000
