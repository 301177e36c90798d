# The relation stage alone, on labels embedded by their text, so that `sgg predict` can give it any label.
_BASE_: sgg_boxes.yaml
INPUT:
  BOX_JITTER: 0.03
MODEL:
  RELATION:
    CHIRAL: True
    FREQUENCY_BIAS: False
    LABEL_DIM: 128
    DROPOUT: 0.1
    TEXT:
      ENCODER: sentence-transformers/all-MiniLM-L6-v2
  AGCN:
    SCORE_LAYERS: 0
SOLVER:
  MAX_ITER: 5000
