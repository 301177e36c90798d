"""Fits the scores of detections and edges to the model-labelled verdicts."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from sgg import SceneGraph
from sgg.core.images import load_photo
from sgg.core.ragged import first_occurrences
from sgg.data.samples import in_photo, placed, sample_of
from sgg.deploy.speed import FastModel
from sgg.inference.edge_truth import Seen, edge_evidence
from sgg.modeling import Batch
from sgg.modeling.detectors.everyday import EverydayDetector
from tools.default_model.names import KIND, SYNONYMS
from tools.default_model.verdicts import TRUE, Claim, Verdicts

# A box takes a common name before a rare one that scores a little higher.
PRIOR_POWER, USUAL_COUNT, UNSEEN_COUNT = 0.2, 300, 20
# The spreads of the weights' normal priors.
MEASURE_SPREAD, WORD_SPREAD = 2.0, 0.5


def logistic_regression(features: Tensor, answers: Tensor, spreads: Tensor) -> Tensor:
    """The likeliest weights, by Newton's method."""
    features, precision = features.double(), spreads.double() ** -2
    weights = torch.zeros_like(precision)
    for _ in range(10):
        chances = (features @ weights).sigmoid()
        slope = features.T @ (chances - answers.double()) + precision * weights
        curvature = features.T * (chances * (1 - chances)) @ features + precision.diag()
        weights -= torch.linalg.solve(curvature, slope)
    return weights.float()


def name_priors(counts: Counter[str]) -> Tensor:
    """What is added to each class's logit before a box picks its name."""
    totals = [sum(counts[word] for word in (name, *others)) for name, others in SYNONYMS.items()]
    return PRIOR_POWER * ((torch.tensor(totals) + UNSEEN_COUNT) / USUAL_COUNT).log()


@torch.no_grad()
def fit_detector(detector: EverydayDetector, photos: Iterable[SceneGraph]) -> None:
    verdicts, names, judged = Verdicts("objects"), list(SYNONYMS), []
    for graph in photos:
        sample = placed(sample_of(graph), photo := load_photo(graph), detector.resize)
        found = detector.candidates(detector.encode(Batch.of([sample]))[0])
        for box, label, _, evidence in zip(*(part[found.valid] for part in found), strict=True):
            pixels = box[None].numpy() * (photo.size * 2)
            if verdict := verdicts(Claim(graph.folder / graph.image, (names[label],), pixels)):
                judged.append((evidence, label, torch.tensor(verdict in TRUE)))
    evidence, labels, answers = map(torch.stack, zip(*judged, strict=True))
    # A name's bias comes from its prior, its kind and its own verdicts.
    kinds = torch.tensor(
        [[KIND[name] == kind for kind in sorted({*KIND.values()})] for name in names]
    )
    of_names = torch.cat([detector.class_offsets[:, None], kinds, torch.eye(len(names))], dim=1)
    features = torch.cat([F.pad(evidence, (1, 0), value=1), of_names[labels]], dim=1)
    measures = 1 + evidence.shape[1]
    weights = logistic_regression(features, answers, _spreads(measures + 1, features))
    detector.truth.bias[:], detector.truth.weight[:] = weights[0], weights[1:measures]
    detector.name_biases = of_names @ weights[measures:]
    print(f"Object scores are fitted to {len(answers):,} verdicts")


def proposed_edges(
    fast: FastModel, graph: SceneGraph, seen: Seen
) -> Iterator[tuple[Claim, Tensor]]:
    """Each pair's best predicate in the graph's photo, with the evidence for it."""
    model: Any = fast.model
    photo = load_photo(graph)
    sample = placed(sample_of(graph), photo, model.detector.resize)
    found = in_photo(fast([sample], ["sgdet"])["sgdet"][0], sample, photo.size)
    vectors = model.label_embedding.vectors, model.head.predicate_classifier.scored
    names, evidence = model.vocabulary, edge_evidence(found, photo.size, vectors, seen)
    best = torch.from_numpy(first_occurrences(*found.relations[:, :2].numpy().T))
    for relation, features in zip(found.relations[best], evidence[best], strict=True):
        subject, target = (names.objects[label] for label in found.labels[relation[:2]])
        words = subject, names.predicates[relation[2]], target
        yield Claim(graph.folder / graph.image, words, found.boxes[relation[:2]].numpy()), features


def fit_edges(edges: Iterable[tuple[Claim, Tensor]], text_dim: int) -> Tensor:
    """`Showing.weights`."""
    verdicts = Verdicts("edges")
    judged = [
        (evidence, torch.tensor([said in TRUE, said == "empty" or claim.names_body_part]))
        for claim, evidence in edges
        if (said := verdicts(claim))
    ]
    features, answers = map(torch.stack, zip(*judged, strict=True))
    print(f"Edge scores are fitted to {len(answers):,} verdicts")
    spreads = _spreads(features.shape[1] - 3 * text_dim, features)
    # Whether an edge goes without saying lies in its words, so those are held less tightly.
    priors = spreads, torch.full_like(spreads, MEASURE_SPREAD)
    return torch.stack(
        [logistic_regression(features, *x) for x in zip(answers.T, priors, strict=True)], 1
    )


def _spreads(measures: int, features: Tensor) -> Tensor:
    return torch.where(torch.arange(features.shape[1]) < measures, MEASURE_SPREAD, WORD_SPREAD)
