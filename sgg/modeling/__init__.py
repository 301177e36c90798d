"""The models. Only `backbones`, `detector`, `pretrained` and `meta_arch` import Detectron2."""
