"""A model with all that is needed to rebuild it, in one file that holds no code."""

import io
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sgg.checkpoint.migrations import VERSION, migrate
from sgg.checkpoint.weight_files import load_weight_file
from sgg.config.loading import file_entries
from sgg.core import InputError
from sgg.core.files import write_bytes

FORMAT = "graph-rcnn-sgg"
RUN_CONFIG = "run_config.yaml"
LOCAL_KEYS = ("DATASETS.", "OUTPUT_DIR", "MODEL.WEIGHTS", "MODEL.DETECTOR_CONFIG", "MODEL.DEVICE")


@dataclass
class Checkpoint:
    """What a `.pth` file of this program holds.

    Attributes:
        config: the run's settings, by dotted key.
        overrides: those that came from the command line.
        metadata: what the model knows of its training data, such as its vocabulary.
        model: the weights.
        step: the number of training steps taken.
        trainer: the optimiser's state, where training can resume.
        path: the file that it came from.
    """

    config: dict[str, Any]
    overrides: dict[str, Any]
    metadata: dict[str, Any]
    model: dict[str, Tensor] = field(default_factory=dict)
    step: int = 0
    trainer: dict[str, Any] = field(default_factory=dict)
    path: Path = Path()

    def save(self, path: Path) -> None:
        content = {name: value for name, value in vars(self).items() if name != "path"}
        config = portable(self.config)
        shortened = [key for key, value in config.items() if value != self.config[key]]
        content |= {"config": config, "overrides": portable(self.overrides), "shortened": shortened}
        buffer = io.BytesIO()  # torch's own writer would hide a full disk behind a RuntimeError
        torch.save({"format": FORMAT, "version": VERSION, **content}, buffer)
        write_bytes(path, buffer.getbuffer())

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        if (checkpoint := cls.load_if_ours(path)) is None:
            raise InputError(f"{path}: not a checkpoint of this program")
        return checkpoint

    @classmethod
    def load_if_ours(cls, path: Path) -> "Checkpoint | None":
        content = load_weight_file(path)
        if content.get("format") != FORMAT:
            return None
        if content.get("version") not in range(1, VERSION + 1):
            raise InputError(
                f"{path}: checkpoint format version {content.get('version')}, "
                f"but this release reads versions 1 to {VERSION}"
            )
        kinds = dict.fromkeys(("config", "overrides", "metadata", "model", "trainer"), dict)
        try:
            for name, kind in {**kinds, "step": int}.items():
                if not isinstance(content[name], kind):
                    raise KeyError(name)
            migrate(content)
        except (KeyError, TypeError) as error:
            raise InputError(f"{path}: damaged checkpoint: {error} is missing") from error
        checkpoint = cls(**{name: content[name] for name in (*kinds, "step")}, path=path)
        if content.get("shortened"):
            checkpoint._restore_folders()
        return checkpoint

    def _restore_folders(self) -> None:
        """The run that it lies in still knows the folders of its text encoder and the like."""
        configs = (folder / RUN_CONFIG for folder in self.path.resolve().parents[:3])
        if run_config := next(filter(Path.exists, configs), None):
            full = {key: value for key, value, _ in file_entries(run_config)}
            for key, short in portable(full).items():
                if short != full[key] and self.config.get(key) == short:
                    self.config[key] = full[key]
                    self.overrides |= {key: full[key]} if key in self.overrides else {}

    def only(self, prefix: str) -> "Checkpoint":
        """With just the weights named `prefix`..."""
        return replace(self, model={k: x for k, x in self.model.items() if k.startswith(prefix)})

    def restore(self, module: nn.Module, prefix: str = "") -> None:
        """Load the weights named `prefix`..., which must be exactly the module's."""
        stored = {name.removeprefix(prefix): x for name, x in self.only(prefix).model.items()}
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


def portable(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings that name none of their author's folders, since people publish checkpoints."""

    def short(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(short, value))
        if not (isinstance(value, str) and os.path.isabs(value)):
            return value
        path, home = Path(value), Path.home()
        return f"~/{path.relative_to(home)}" if path.is_relative_to(home) else path.name

    return {key: short(value) for key, value in settings.items() if not key.startswith(LOCAL_KEYS)}


def _shape(tensor: object) -> str:
    return str(list(tensor.shape)) if isinstance(tensor, Tensor) else "absent"
