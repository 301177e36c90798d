"""Recognising the data that a model was trained on, by hashes that a checkpoint can hold."""

import hashlib
import os

import numpy as np
import torch
from torch import Tensor

from sgg.checkpoint import Checkpoint
from sgg.core import GraphSet, InputError
from sgg.core.graph import locate
from sgg.core.ragged import owners
from sgg.core.vocabulary import canonical
from sgg.modeling import Priors


def _hashes(texts: list[str]) -> np.ndarray:
    digests = (hashlib.sha256(os.fsencode(text)).digest()[:8] for text in texts)
    return np.frombuffer(b"".join(digests), dtype=np.int64)


def fingerprints(graphs: GraphSet) -> Tensor:
    """[graphs, 2]: a hash of each photo's path, and one of its labelled boxes; 0 for none."""
    folder, images = os.path.realpath(graphs.folder), graphs.images.tolist()
    photos = _hashes([os.path.normpath(locate(folder, image)) for image in images])
    objects = _hashes([*map(canonical, graphs.vocabulary.objects)])[graphs.labels]
    for side in np.rint(graphs.boxes * 100).astype(np.int64).T:
        objects = (objects ^ (objects >> 29) ^ side) * 0x5851F42D4C957F2D
    contents = np.zeros(len(graphs), dtype=np.int64)
    np.add.at(contents, owners(graphs.object_starts), objects)  # a sum, so that order is free
    return torch.from_numpy(np.column_stack([photos * (graphs.images != ""), contents]))


def with_earlier(prints: Tensor, checkpoint: Checkpoint) -> Tensor:
    """These fingerprints, and those of all that `checkpoint` was trained on."""
    return torch.cat([prints, checkpoint.metadata.get("fingerprints", prints)]).unique(dim=0)


def trained_on(graphs: GraphSet, training: Tensor) -> int:
    """How many of the graphs have the photo or the objects of a `training` fingerprint."""
    return int(torch.isin(fingerprints(graphs), training[training != 0]).any(dim=1).sum())


def data_digest(graphs: GraphSet) -> str:
    """Changes with any annotation, and with their order."""
    columns = graphs.object_starts, graphs.boxes, graphs.labels, graphs.relations
    return hashlib.sha256(b"".join(column.tobytes() for column in columns)).hexdigest()


def resumed_priors(checkpoint: Checkpoint, graphs: GraphSet) -> Priors:
    """The checkpoint's own, provided that it was trained on these very graphs."""
    stored, digest = Priors.stored_in(checkpoint), data_digest(graphs)
    if stored.vocabulary != graphs.vocabulary:
        raise InputError(f"{checkpoint.path}: its vocabulary is not that of {graphs.source}")
    # Checkpoints before format 3 have only the counts.
    has_same_counts = stored.triplet_counts.equal(Priors.count(graphs).triplet_counts)
    if not has_same_counts or checkpoint.metadata.get("data", digest) != digest:
        raise InputError(f"{checkpoint.path}: was trained on other data than {graphs.source}")
    return stored
