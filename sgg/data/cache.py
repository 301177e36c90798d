"""A frozen detector's output, computed once.

An entry is named by a hash of all that went into it: the detector's weights, settings and code, and
the sample's pixels and annotations. So an entry can be unused, but never stale.
"""

import hashlib
import inspect
import io
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor, nn

from sgg.checkpoint.weight_files import load_weight_file
from sgg.config import CfgNode, flatten
from sgg.config.keys import configures_detector
from sgg.core import InputError
from sgg.core.files import write_bytes
from sgg.data.sampler import Draw
from sgg.data.training_samples import TrainingSamples
from sgg.deploy.devices import mixed_precision
from sgg.modeling import Batch, Detector, Nodes, Sample
from sgg.modeling.baselines import SceneGraphModel


def cache_home(cfg: CfgNode, run: Path) -> Path:
    return run / Path(cfg.MODEL.RELATION.CACHE_DIR).expanduser()


def _digest(tensors: Iterable[Tensor], text: object = "") -> str:
    digest = hashlib.sha256(repr(text).encode())
    for tensor in tensors:
        digest.update(f"{tensor.shape}{tensor.dtype}".encode())
        digest.update(tensor.cpu().flatten().view(torch.uint8).numpy())
    return digest.hexdigest()[:32]


class CachedSamples:
    """`samples`, with the nodes that `model`'s detector gives for `tasks` in place of the photo.

    The entries lie in a subfolder of `home`.
    """

    def __init__(
        self,
        cfg: CfgNode,
        model: SceneGraphModel,
        samples: TrainingSamples,
        tasks: Sequence[str],
        home: Path,
    ) -> None:
        self.cfg, self.model, self.samples, self.tasks, self.home = cfg, model, samples, tasks, home
        self.known: dict[tuple[int, int], Path] = {}

    @cached_property
    def folder(self) -> Path:
        """Named at first use, by when an earlier stage has trained the detector."""
        settings = {
            key: value
            for key, value in sorted(flatten(self.cfg).items())
            if configures_detector(key) or key.startswith(("TEST.DETECTIONS", "TEST.MIXED"))
        }
        detector = self.model.detector
        sources = sorted(Path(inspect.getfile(Detector)).parent.glob("*.py"))
        kinds = Nodes, *map(type, detector.modules())  # a plug-in's layers among them
        files = {getattr(inspect.getmodule(kind), "__file__", None) for kind in kinds}
        sources += sorted(map(Path, filter(None, files)))
        text = settings, self.tasks, self.model.vocabulary.objects, [*map(Path.read_bytes, sources)]
        return self.home / _digest(detector.state_dict().values(), text)

    def __call__(self, draws: Sequence[Draw]) -> list[Sample]:
        paths, samples = zip(*map(self._find, draws), strict=True)
        missing = {path: one for path, one in zip(paths, samples, strict=True) if not one.nodes}
        if missing:
            batch = Batch.of(list(missing.values()), self.model.device)
            with torch.no_grad(), mixed_precision(self.model.device, self.cfg.TEST.MIXED_PRECISION):
                found = self.model.detector(batch, self.tasks)
            for row, (path, sample) in enumerate(missing.items()):
                _write(path, sample, {task: nodes[row] for task, nodes in found.items()})
        return [one if one.nodes else _read(path) for path, one in zip(paths, samples, strict=True)]

    def _find(self, draw: Draw) -> tuple[Path, Sample]:
        """The draw's entry, and its sample: the cached one if there is one."""
        view = draw.item, self.samples.view(draw)
        with suppress(KeyError, InputError):  # the user may clear the cache at any time
            return self.known[view], _read(self.known[view])
        (sample,) = self.samples([draw])
        tensors = (value for value in vars(sample).values() if isinstance(value, Tensor))
        path = self.folder / f"{_digest(tensors)}.pth"
        if not self.samples.unusable[draw.item]:
            self.known[view] = path
        with suppress(InputError):
            sample = _read(path)
        return path, sample


class CachedLooks:
    """Stands in for `detector.look`, so that the frozen network sees each image once.

    The entries lie in a subfolder of `home`.
    """

    def __init__(self, cfg: CfgNode, detector: Detector, home: Path) -> None:
        assert detector.look is not None
        self.look, self.home, self.mixed = detector.look, home, cfg.TEST.MIXED_PRECISION
        self.frozen = nn.ModuleList(
            part
            for part in detector.children()
            if not any(weight.requires_grad for weight in part.parameters())
        )

    @cached_property
    def folder(self) -> Path:
        """Named at first use, by when the weights are loaded."""
        code: list[object] = [inspect.getsource(self.look)]
        code += [Path(inspect.getfile(type(part))).read_bytes() for part in self.frozen]
        names = [getattr(part, "names", ()) for part in self.frozen]
        return self.home / _digest(self.frozen.state_dict().values(), (self.mixed, code, names))

    def path(self, image: Tensor) -> Path:
        return self.folder / f"{_digest([image])}.pth"

    def __call__(self, image: Tensor) -> dict[str, Tensor]:
        path = self.path(image)
        with suppress(InputError):
            return load_weight_file(path)
        with mixed_precision(next(self.frozen.parameters()).device, self.mixed):
            look = self.look(image)
        _save(path, look)
        return look


class CachedViews:
    """`samples`, each with its entry of `looks` in place of the photo, which is then not read."""

    def __init__(self, samples: TrainingSamples, looks: CachedLooks) -> None:
        self.samples, self.looks = samples, looks
        self.known: dict[tuple[int, int], tuple[Sample, Path]] = {}

    def __call__(self, draws: Sequence[Draw]) -> list[Sample]:
        return list(map(self._find, draws))

    def _find(self, draw: Draw) -> Sample:
        view = draw.item, self.samples.view(draw)
        with suppress(KeyError, InputError):
            sample, path = self.known[view]
            return replace(sample, look=load_weight_file(path))
        (sample,) = self.samples([draw])
        image, sample = sample.image, replace(sample, image=None)
        assert image is not None
        if not self.samples.unusable[draw.item]:
            self.known[view] = sample, self.looks.path(image)
        return replace(sample, look=self.looks(image))


def _save(path: Path, content: Mapping[str, object]) -> None:
    buffer = io.BytesIO()
    torch.save(content, buffer)
    write_bytes(path, buffer.getbuffer())


def _write(path: Path, sample: Sample, found: dict[str, Nodes]) -> None:
    context = next(iter(found.values())).context.bfloat16()  # one tensor, so stored once
    nodes = {
        task: vars(replace(own, features=own.features.bfloat16(), context=context))
        for task, own in found.items()
    }
    _save(path, vars(sample) | {"image": None, "nodes": nodes})


def _read(path: Path) -> Sample:
    stored = load_weight_file(path)
    stored["nodes"] = {task: Nodes(**fields) for task, fields in stored["nodes"].items()}
    return Sample(**stored)
