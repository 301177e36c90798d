"""Running a model over a set of graphs."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any

from detectron2.config import CfgNode
from torch.utils.data import DataLoader

from sgg.core import GraphSet, InputError, SceneGraph, Vocabulary
from sgg.modeling.boxes_model import BoxesModel
from sgg.pipeline.box_samples import TestBoxes
from sgg.pipeline.models import Model
from sgg.pipeline.results import result_graph
from sgg.pipeline.samples import TestSamples
from sgg.training import distributed

# Each task's graph for one image, or why its photo could not be used.
Answer = dict[str, SceneGraph] | InputError


def predict_graphs(
    cfg: CfgNode,
    model: Model,
    vocabulary: Vocabulary,
    truth: GraphSet,
    tasks: Sequence[str],
    shared: bool = True,
) -> Iterator[Answer]:
    """An answer per image, in order. If `shared`, all processes call and split the work."""
    rank, processes = (distributed.rank(), distributed.world_size()) if shared else (0, 1)
    size = cfg.TEST.IMS_PER_BATCH
    rounds = ceil(len(truth) / (size * processes))
    firsts = ((number * processes + rank) * size for number in range(rounds))
    batches = [list(range(first, min(first + size, len(truth)))) for first in firsts]
    # The model's names come first, so its ids hold; PredCls can then repeat any true label.
    names = vocabulary.merged(truth.vocabulary)
    model = model.for_inference(cfg.TEST.MIXED_PRECISION)
    if isinstance(model, BoxesModel) and (text := model.text_labels) is not None:
        text.embed(names.objects[len(vocabulary.objects) :], keep=len(vocabulary.objects))
        vocabulary = names
    is_blind = cfg.MODEL.TRAINING == "boxes"
    loader: DataLoader[Any] = DataLoader(
        TestBoxes(truth, vocabulary) if is_blind else TestSamples(cfg, truth, vocabulary),
        batch_sampler=batches,
        num_workers=cfg.DATALOADER.NUM_WORKERS if rounds > 1 else 0,
        collate_fn=list,
    )
    truth = truth.with_vocabulary(names)
    for indices, items in zip(batches, loader, strict=True):
        samples = [item[0] for item in items if not isinstance(item, InputError)]
        results = model.predict(samples, tasks) if samples else {}
        remaining = {task: iter(per_image) for task, per_image in results.items()}
        answers: list[Answer] = [
            item
            if isinstance(item, InputError)
            else {
                task: result_graph(task, next(remaining[task]), truth[index], *item)
                for task in tasks
            }
            for index, item in zip(indices, items, strict=True)
        ]
        for share in distributed.all_gather(answers) if shared else [answers]:
            yield from share
