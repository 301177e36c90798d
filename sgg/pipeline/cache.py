"""A frozen detector's output, computed once.

An entry is named by a hash of all that went into it: the detector's weights and settings, and the
sample's pixels and annotations. So an entry can be unused, but never stale.
"""

import hashlib
import inspect
import io
from collections.abc import Iterable
from pathlib import Path

import torch
from detectron2.config import CfgNode
from torch import Tensor

from sgg.core import InputError
from sgg.core.files import write_bytes
from sgg.modeling import backbones, detector, meta_arch, nodes, proposals, suppression
from sgg.modeling.meta_arch import GraphRCNN, Sample
from sgg.modeling.nodes import Example, Nodes, Truth
from sgg.pipeline.config import RELATION_SECTIONS
from sgg.pipeline.samples import TrainingSamples
from sgg.training.config import flatten
from sgg.training.distributed import mixed_precision
from sgg.training.schedule import Draw
from sgg.training.weight_files import load_weight_file

HALVED = ("features", "context")  # stored as bfloat16


def _digest(tensors: Iterable[Tensor], text: str = "") -> str:
    digest = hashlib.sha256(text.encode())
    for tensor in tensors:
        digest.update(f"{tensor.shape}{tensor.dtype}".encode())
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()[:32]


class CachedExamples:
    def __init__(
        self, cfg: CfgNode, model: GraphRCNN, samples: TrainingSamples, home: Path
    ) -> None:
        self.model, self.samples, self.amp = model, samples, cfg.TEST.MIXED_PRECISION
        ignored = (*RELATION_SECTIONS, "MODEL.WEIGHTS", "MODEL.DETECTOR_CONFIG")
        settings = {
            key: value
            for key, value in flatten(cfg).items()
            if key.startswith(("MODEL.", "TEST.DETECTIONS", "TEST.MIXED"))
            and not key.startswith(ignored)
        }
        modules = backbones, detector, meta_arch, nodes, proposals, suppression
        code = list(map(inspect.getsource, modules))
        name = _digest(model.detector.state_dict().values(), f"{sorted(settings.items())}{code}")
        self.folder = home / name
        self.known: dict[tuple[int, bool], Path] = {}

    def __call__(self, draw: Draw) -> list[Example]:
        view = draw.item, self.samples.mirror.flips(draw)
        if view in self.known:
            try:
                return self._read(self.known[view])
            except InputError:
                del self.known[view]  # the user may clear the cache at any time
        sample = self.samples(draw)
        tensors = sample.image, sample.boxes, sample.labels, sample.relations
        path = self.folder / f"{_digest(tensors)}.pth"
        if not self.samples.unusable[draw.item]:
            self.known[view] = path
        try:
            return self._read(path)
        except InputError:
            self._write(path, sample)
            return self._read(path)

    def _write(self, path: Path, sample: Sample) -> None:
        with torch.no_grad(), mixed_precision(self.model.device, self.amp):
            examples = self.model.examples(sample.to(self.model.device))
        views = [vars(example.nodes) for example in examples]
        context = views[0]["context"].bfloat16()  # one tensor for both views, so stored once
        views = [
            view | {"features": view["features"].bfloat16(), "context": context} for view in views
        ]
        buffer = io.BytesIO()
        torch.save({"views": views, "truth": list(examples[0].truth)}, buffer)
        write_bytes(path, buffer.getbuffer())

    def _read(self, path: Path) -> list[Example]:
        stored = load_weight_file(path)
        views = (view | {key: view[key].float() for key in HALVED} for view in stored["views"])
        return [Example(Nodes(**view), Truth(*stored["truth"])) for view in views]
