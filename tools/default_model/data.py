"""The default model's training data: Visual Genome and V-COCO under one set of predicates."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from sgg import GraphSet, SceneGraph, read_graphs
from tools.default_model.detector_scenes import (
    STAND_INS,
    as_detected,
    with_bystanders,
    with_laid_tables,
    with_neighbours,
    with_strangers,
)

# Each English predicate, with the Visual Genome lemmas and V-COCO verbs that it stands for.
# V-COCO's "look obj" is left out: boxes do not show where somebody looks.
PREDICATES = {
    "above": "above, over",
    "along": "along",
    "around": "around",
    "at": "at",
    "attached to": "attach to",
    "behind": "behind",
    "between": "between",
    "carrying": "carry, carry obj",
    "covering": "cover",
    "cutting": "cut obj",
    "drinking from": "drink instr",
    "eating": "eat, eat obj",
    "for": "for",
    "hanging on": "hang on, hang from",
    "has": "have, have a",
    "holding": "hold, hold obj, hit instr, eat instr, cut instr",
    "in": "in, in a, be in, inside, inside of",
    "in front of": "in front of",
    "lying on": "lay on, lay instr",
    "near": "near, next to, by, beside",
    "of": "of, of a, belong to",
    "on": "on, on a, be on, on top of",
    "on the front of": "on front of",
    "on the side of": "on side of",
    "playing with": "play, hit obj, throw obj, catch obj, kick obj",
    "reading": "read obj",
    "riding": "rid, ride instr, jump instr, ski instr, surf instr, skateboard instr, "
    "snowboard instr",
    "sitting on": "sit on, sit in, sit instr",
    "standing in": "stand in",
    "standing on": "stand on",
    "talking on": "talk_on_phone instr",
    "under": "under, below",
    "using": "work_on_computer instr",
    "walking on": "walk on",
    "watching": "watch",
    "wearing": "wear, wear a",
    "with": "with",
}
UNRELATED_SHARE = 0.3  # of the scenes in which no two COCO objects are related


def merged(source: Path) -> GraphSet:
    """A set's graphs with English predicates."""
    graphs = read_graphs(source)
    english = {raw: name for name, group in PREDICATES.items() for raw in group.split(", ")}
    renamed = tuple(english.get(name, "") for name in graphs.vocabulary.predicates)
    graphs = replace(graphs, vocabulary=replace(graphs.vocabulary, predicates=renamed))
    return graphs.with_vocabulary(replace(graphs.vocabulary, predicates=tuple(PREDICATES)))


def without(graphs: GraphSet, classes: Collection[str]) -> GraphSet:
    kept = tuple(name for name in graphs.vocabulary.objects if name not in classes)
    return graphs.with_vocabulary(replace(graphs.vocabulary, objects=kept))


def training_graphs(data: Path, withheld: Collection[str] = ()) -> Iterator[SceneGraph]:
    """`withheld` Visual Genome classes appear in no graph, nor under their COCO names."""
    random = np.random.default_rng(0)
    aliases = [alias for name in withheld for alias in STAND_INS.get(name, ())]
    genome, vcoco = (
        without(merged(data / file), {*withheld, *aliases})
        for file in ("genome/train.jsonl", "vcoco/instances_vcoco_trainval.json")
    )
    vcoco = vcoco.take(np.flatnonzero(vcoco.relation_counts))
    yield from genome
    for graph in (*genome, *genome):
        seen = as_detected(graph, vcoco.vocabulary, random)
        if len(seen.relations) or (len(seen.boxes) and random.random() < UNRELATED_SHARE):
            yield with_neighbours(with_laid_tables(with_strangers(seen, random), random))
    for graph in vcoco:
        other = vcoco[int(random.integers(len(vcoco)))]
        yield with_strangers(with_bystanders(graph, other, random), random)
