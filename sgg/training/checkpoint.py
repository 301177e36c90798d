"""A model with all that is needed to use it, in one file that holds no code."""

import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sgg.core import InputError
from sgg.core.files import write_bytes
from sgg.training.weight_files import load_weight_file

FORMAT = "graph-rcnn-sgg"
VERSION = 2


@dataclass
class Checkpoint:
    config: dict[str, Any]  # by dotted key
    overrides: dict[str, Any]  # the part of the config that came from the command line
    metadata: dict[str, Any]  # the model's own, such as its vocabulary and priors
    model: dict[str, Tensor] = field(default_factory=dict)
    step: int = 0
    trainer: dict[str, Any] = field(default_factory=dict)  # only where training can resume
    path: Path = Path()
    version: int = VERSION  # 1 has the same layout, but its config lacks later keys

    def save(self, path: Path) -> None:
        content = {name: value for name, value in vars(self).items() if name != "path"}
        buffer = io.BytesIO()  # torch's own writer would hide a full disk behind a RuntimeError
        torch.save({"format": FORMAT, **content}, buffer)
        write_bytes(path, buffer.getbuffer())

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        content = load_weight_file(path)
        if content.get("format") != FORMAT:
            raise InputError(f"{path}: not a checkpoint of this program")
        if content.get("version") not in range(1, VERSION + 1):
            raise InputError(
                f"{path}: checkpoint format version {content.get('version')}, "
                f"but this release reads versions 1 to {VERSION}"
            )
        kinds = dict.fromkeys(("config", "overrides", "metadata", "model", "trainer"), dict)
        for name, kind in {**kinds, "step": int}.items():
            if not isinstance(content.get(name), kind):
                raise InputError(f"{path}: damaged checkpoint: `{name}` is missing")
        return cls(**{name: content[name] for name in (*kinds, "step", "version")}, path=path)

    def restore(self, module: nn.Module, prefix: str = "") -> None:
        """Load the weights named `prefix`..., which must be exactly the module's."""
        stored = {k.removeprefix(prefix): v for k, v in self.model.items() if k.startswith(prefix)}
        wanted = module.state_dict()
        for name in sorted(stored.keys() | wanted.keys()):
            have, want = (_shape(weights.get(name)) for weights in (stored, wanted))
            if have != want:
                raise InputError(
                    f"{self.path}: does not fit the model: {prefix}{name} is {have} "
                    f"in the checkpoint and {want} in the model"
                )
        wanted.update(stored)  # keeps the modules' version numbers, which affect loading
        module.load_state_dict(wanted)


def _shape(tensor: object) -> str:
    return str(list(tensor.shape)) if isinstance(tensor, Tensor) else "absent"
