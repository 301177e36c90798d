# The VRD benchmark on a frozen OWL-ViT, which needs no training photos; see docs/open-vocabulary.md.
#   python main.py --config-file configs/sgg_vrd.yaml --visualize DATASETS.TRAIN data/vrd DATASETS.TEST data/vrd
_BASE_: sgg_owlvit.yaml
MODEL:
  DETECTOR:
    SYNONYMS:
      - "person: man / woman / boy / girl"
      - "bag: backpack / handbag"
      - "bike: bicycle"
      - "building: house"
      - "glasses: eyeglasses"
      - "hat: cap"
      - "monitor: screen"
      - "phone: cell phone"
      - "post: pole"
      - "road: street"
      - "sofa: couch"
      - "street: road"
      - "wheel: tire"
TEST:
  PROTOCOL: vrd
  PER_PAIR: [1, 70]
