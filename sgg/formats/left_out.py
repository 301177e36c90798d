"""Saying what a written format could not hold."""

from collections.abc import Collection

import numpy as np

from sgg.core import GraphSet
from sgg.core.errors import counted, printable
from sgg.core.graph import NO_SCORE


def header_losses(graphs: GraphSet) -> list[str]:
    """For a format with no place for what a file says of its whole set."""
    return [f"what describes the whole set ({quoted(graphs.header)})"] if graphs.header else []


def score_losses(graphs: GraphSet) -> list[str]:
    scores = np.concatenate([graphs.scores, graphs.relation_scores])
    return ["scores"] if (scores != NO_SCORE).any() else []


def key_losses(graphs: GraphSet, kept: Collection[str]) -> list[str]:
    """For a format that holds only the `kept` ones of the further keys."""
    keys: set[str] = set()
    for extras in map(graphs.extras, range(len(graphs))):
        keys.update(extras.graph, *extras.objects.values(), *extras.relations.values())
    return [f"the keys {quoted(sorted(lost))}"] if (lost := keys - set(kept)) else []


def loss_report(graphs: GraphSet, losses: list[str]) -> str:
    """Whole lines on what reading `graphs` left out, and writing them (`losses`); often none."""
    unresolved = f"{counted(len(graphs.dropped), 'unresolved annotation')}, which `sgg check` lists"
    losses = losses + [unresolved] * bool(graphs.dropped)
    lines = [f"Left out: {'; '.join(losses)}"] * bool(losses) + [*graphs.cautions]
    return "".join(f"{printable(line)}\n" for line in lines)


def quoted(keys: Collection[str], most: int = 12) -> str:
    shown = ", ".join(f"`{printable(key):.40}`" for key in list(keys)[:most])
    return shown + ", ..." * (len(keys) > most)
