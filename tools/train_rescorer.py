"""Train the rescorer of a zero-shot detector, on annotated photos of any vocabulary.

docs/open-vocabulary.md has the command that rebuilds the shipped one.
"""

import io
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import torch
from PIL import ImageOps
from torch import Tensor
from torch.nn import functional as F

from sgg.cli.arguments import refuse_to_overwrite
from sgg.config import find_config, load_config
from sgg.core import GraphSet, InputError
from sgg.core.boxes import pairwise_iou
from sgg.core.files import write_bytes
from sgg.core.images import load_photo
from sgg.core.vocabulary import distinct, lookup
from sgg.data.samples import placed, sample_of
from sgg.deploy.devices import mixed_precision
from sgg.formats import read_graphs
from sgg.modeling.detectors.open_vocabulary import (
    OpenVocabularyDetector,
    parse_synonyms,
)
from sgg.modeling.detectors.rescoring import APPEARANCE_DIM, USUAL_RATE, Rescorer, Shortlist
from sgg.modeling.detectors.zero_shot import Proposals
from sgg.modeling.layers import gather_rows
from sgg.modeling.structures import Batch, padded
from tools.arguments import reporting_errors

COMMON = 8  # a name with so many boxes is asked for in every photo, and a rarer one less often
BATCH = 96
RIDGE = 0.1


class View(NamedTuple):
    """A photo or its mirror image, with boxes as fractions of it."""

    found: Proposals
    boxes: Tensor  # [m, 4]
    labels: Tensor  # [m]


@torch.no_grad()
def views_of(graphs: GraphSet, detector: OpenVocabularyDetector) -> Iterator[View]:
    for graph in graphs:
        photo = load_photo(graph)
        for shown in photo, ImageOps.mirror(photo):
            sample = placed(sample_of(graph), shown, detector.resize)
            with mixed_precision(torch.device("cpu"), True):
                found, size = detector.encode(Batch.of([sample]))
            boxes = sample.boxes / size.repeat(1, 2)
            if shown is not photo:
                boxes[:, ::2] = 1 - boxes[:, [2, 0]]
            found = found._replace(logits=found.logits.half(), tokens=found.tokens.half())
            yield View(found, boxes, sample.labels)


def fit_appearance(rescorer: Rescorer, views: Sequence[View]) -> None:
    """Whitened principal components: a few hundred photos could not teach a layer this wide."""
    tokens = torch.cat([view.found.tokens[0, ::8] for view in views]).float()
    spreads, axes = torch.linalg.eigh(tokens.T.cov())
    weight = (axes / spreads.clamp(min=1e-3).sqrt()).T.flip(0)[:APPEARANCE_DIM]
    weight = F.pad(weight, (0, 0, 0, APPEARANCE_DIM - len(weight)))
    rescorer.appearance.load_state_dict({"weight": weight, "bias": -weight @ tokens.mean(dim=0)})
    rescorer.appearance.requires_grad_(False)


def shortlisted(
    rescorer: Rescorer, view: View, classes: Sequence[list[int]]
) -> tuple[Shortlist, Tensor]:
    """The shortlist and its appearance, for `classes` that each have one name or several."""
    logits = torch.stack([view.found.logits[:, :, own].amax(dim=2) for own in classes], dim=2)
    shortlist = Shortlist.of(view.found._replace(logits=logits.float()))
    return shortlist, gather_rows(rescorer.appearance(view.found.tokens.float()), shortlist.rows)


def fit_corrections(
    rescorer: Rescorer, views: Sequence[View], classes: Sequence[list[int]], steps: int
) -> None:
    """One example is one class's shortlist in one view."""
    labels = torch.cat([view.labels for view in views])
    counts = torch.stack([torch.isin(labels, torch.tensor(own)).sum() for own in classes]) / 2
    parts, true_boxes = [], []
    for view in views:
        asked = (torch.rand(len(classes)) < counts / counts.max().clamp(max=COMMON)).nonzero()[:, 0]
        shortlist, appearance = shortlisted(rescorer, view, [classes[row] for row in asked])
        parts.append([asked, appearance[0], *(column[0] for column in shortlist)])
        for row in asked:
            boxes = view.boxes[torch.isin(view.labels, torch.tensor(classes[row]))]
            true_boxes.append(boxes[~(pairwise_iou(boxes, boxes) > 0.7).tril(-1).any(dim=1)])
    asked, appearance, *columns = map(torch.cat, zip(*parts, strict=True))
    truth, best_scores = padded(true_boxes), Shortlist(*columns).logits[:, 0, 0].sigmoid()
    # Most examples are plainly empty, so those are drawn less often, and count more.
    chances = best_scores.clamp(0.01, 0.5).where(~truth.flatten(1).any(dim=1), 1)
    # These take up how readily the annotators used each name, which holds for no other data set.
    habits = torch.zeros(len(classes), requires_grad=True)
    groups = [{"params": rescorer.parameters()}, {"params": [habits], "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.1)  # type: ignore[arg-type]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, [0.008, 0.03], steps, pct_start=0.1)
    rescorer.train()
    for rows in chances.multinomial(steps * BATCH, replacement=True).view(steps, BATCH):
        shortlist = Shortlist(*(column[rows] for column in columns))
        logits = rescorer(shortlist, appearance[rows]) + habits[asked[rows], None]
        overlap = pairwise_iou(shortlist.boxes, truth[rows])
        # Each true box has one right answer, so that the others learn to step back.
        merit, best = (logits.detach().sigmoid()[..., None] * overlap * (overlap >= 0.5)).max(dim=1)
        targets = torch.zeros_like(logits).scatter_reduce(1, best, (merit > 0).float(), "amax")
        losses = F.binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(dim=1)
        optimizer.zero_grad()
        ((losses / chances[rows]).mean() + 1e-4 * habits.square().sum()).backward()
        optimizer.step()
        schedule.step()
    rescorer.eval()


@torch.no_grad()
def fit_detection_rate(rescorer: Rescorer, views: Sequence[View], name_vectors: Tensor) -> None:
    """A ridge regression from a name's vector to the scores that it collects in a photo."""
    total, names = torch.zeros(len(name_vectors)), torch.arange(len(name_vectors))
    for view in views:
        for asked in names[torch.randperm(len(names))].split(100):  # a usual vocabulary
            inputs = shortlisted(rescorer, view, asked[:, None].tolist())
            total[asked] += rescorer(*inputs)[0].sigmoid().sum(dim=-1)
    gram = name_vectors.T @ name_vectors + RIDGE * torch.eye(name_vectors.shape[1])
    rates = (total / len(views)).log() - USUAL_RATE
    rescorer.detection_rate = torch.linalg.solve(gram, name_vectors.T @ rates)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sources", nargs="+", help="annotations whose photos are there")
    parser.add_argument("--config-file", default="sgg_vrd.yaml", help="its detector and synonyms")
    parser.add_argument("--steps", type=int, default=1200)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args(arguments)
    if options.steps < 20:
        parser.error("--steps must be at least 20")
    with reporting_errors(parser):
        refuse_to_overwrite(options.out, *options.sources)
        settings = load_config(find_config(options.config_file)).MODEL.DETECTOR
        merged = [[name, *others] for name, others in parse_synonyms(settings.SYNONYMS).items()]
        graphs = GraphSet.of(chain(*map(read_graphs, options.sources)), " + ".join(options.sources))
        if len(graphs.boxes) == 0:
            raise InputError(f"{graphs.source}: no objects to learn from")
        names = distinct(chain(graphs.vocabulary.objects, *merged))
        graphs = graphs.with_vocabulary(replace(graphs.vocabulary, objects=names))
        torch.manual_seed(0)
        detector = OpenVocabularyDetector(settings.MODEL, names).eval()
        detector.zero_shot.embed_names()
        views, rescorer = list(views_of(graphs, detector)), detector.rescorer
        classes = [lookup(own, names).tolist() for own in [*([name] for name in names), *merged]]
        fit_appearance(rescorer, views)
        fit_corrections(rescorer, views, classes, options.steps)
        fit_detection_rate(rescorer, views[::2], detector.zero_shot.name_vectors[:, 0])
        buffer = io.BytesIO()
        torch.save(dict(rescorer.state_dict(), checksum=detector.zero_shot.checksum), buffer)
        write_bytes(options.out, buffer.getbuffer())
    print(f"{options.out}: trained on {len(graphs)} photos and {len(names)} names")


if __name__ == "__main__":
    main()
