"""A frozen DINOv2 encoder, which remembers the pictures that it has seen."""

import hashlib
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sgg.core import InputError
from sgg.correspondence.extras import import_transformers

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# All that a checkpoint may say of the encoder: other keys of such configs can name code to load.
SHAPE_KEYS = (
    "hidden_size",
    "num_hidden_layers",
    "num_attention_heads",
    "mlp_ratio",
    "image_size",
    "patch_size",
    "layer_norm_eps",
    "qkv_bias",
    "use_swiglu_ffn",
)
CACHE_BYTES = 2 * 2**30


def pretrained(name: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The shape and weights of a model on the hub or in a folder."""
    transformers, place = import_transformers(), str(Path(name).expanduser())
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(place, trust_remote_code=False)
        if config.model_type != "dinov2":
            raise ValueError(f"it is a {config.model_type} model, not DINOv2")
        shape = {key: getattr(config, key) for key in SHAPE_KEYS}
        model = transformers.Dinov2Model.from_pretrained(
            place, config=transformers.Dinov2Config(**shape), use_safetensors=True
        )
    except Exception as error:  # the hub's client and the weights' reader share no base class
        cause = str(error).partition("\n")[0]
        raise InputError(f"MODEL.FLOW.PRETRAINED: cannot load {name}: {cause}") from error
    return shape, model.state_dict()


class FrozenDinov2(nn.Module):
    """`shape` has the SHAPE_KEYS of its config. Its weights are random until they are loaded."""

    def __init__(self, shape: dict[str, Any]) -> None:
        super().__init__()
        transformers = import_transformers()
        self.shape = {key: shape[key] for key in SHAPE_KEYS}
        self.model = transformers.Dinov2Model(transformers.Dinov2Config(**self.shape))
        self.requires_grad_(False)
        self.cache: dict[bytes, Tensor] = {}

    def forward(self, pictures: Tensor) -> Tensor:
        """Patch features [n, channels, rows, columns] of uint8 pictures [n, size, size, 3]."""
        find = self._remembered if self.training else self._features
        return torch.stack([find(picture).float() for picture in pictures]).permute(0, 3, 1, 2)

    def _remembered(self, picture: Tensor) -> Tensor:
        key = hashlib.sha256(picture.contiguous().numpy()).digest()
        if (features := self.cache.get(key)) is None:
            features = self._features(picture).half()
            if len(self.cache) * features.nbytes < CACHE_BYTES:
                self.cache[key] = features
        return features

    def _features(self, picture: Tensor) -> Tensor:
        pixels = picture.to(self.model.device) / 255
        pixels = (pixels - pixels.new_tensor(MEAN)) / pixels.new_tensor(DEVIATION)
        patches = self.model(pixels.permute(2, 0, 1)[None]).last_hidden_state[0, 1:]
        return patches.unflatten(0, (len(picture) // self.shape["patch_size"], -1))
