"""Of the true pairs whose ends are both among the nodes, the share that RePN hands to the head."""

import argparse
from pathlib import Path

import torch

from sgg.matching import match_objects, match_pairs
from sgg.modeling.heads import ProposedGraph
from tools.arguments import reporting_errors
from tools.experiments.held_out import HeldOut


@torch.no_grad()
def pair_recall(held_out: HeldOut, task: str, more_objects_than: int = 0) -> tuple[int, int]:
    """Pairs kept, and pairs present. An end is present as in the metrics: by label and IoU."""
    kept = present = 0
    proposed: list[ProposedGraph] = []
    hook = held_out.model.get_submodule("head").register_forward_pre_hook(
        lambda _, inputs: proposed.extend(inputs)
    )
    for graph, nodes, (sample, size) in zip(
        held_out.truth, held_out.nodes[task], held_out.items, strict=True
    ):
        if len(graph.boxes) <= more_objects_than or not nodes.valid.any():
            continue
        held_out.model(nodes)
        seen, scale = proposed.pop(), size[0] / sample.size[0]
        pairs, valid = seen.pairs, seen.valid
        boxes = nodes.boxes.cpu() * scale if task == "sgdet" else torch.tensor(graph.boxes)[None]
        matches = match_objects(boxes, torch.tensor(graph.boxes).to(boxes)[None], pad=1) > 0
        matches &= seen.labels.cpu()[..., None] == torch.tensor(graph.labels)
        true_pairs = torch.tensor(graph.relations[:, :2]).long().unique(dim=0)[None]
        reachable = match_pairs(matches, seen.possible_pairs[0].nonzero().cpu()[None], true_pairs)
        present += int(reachable.any(dim=1).sum())
        kept += int(match_pairs(matches, pairs[valid].cpu()[None], true_pairs).any(dim=1).sum())
    hook.remove()
    return kept, present


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="a trained checkpoint")
    parser.add_argument("source", help="the graphs to measure on")
    parser.add_argument("--more-objects-than", type=int, default=0, metavar="N")
    options = parser.parse_args()
    with reporting_errors(parser):
        held_out = HeldOut(options.weights, options.source, "test")
    if not hasattr(held_out.model, "head"):
        parser.error(f"{options.weights} has no relation stage")
    for task in held_out.nodes:
        kept, present = pair_recall(held_out, task, options.more_objects_than)
        print(f"{task}: {kept:,} of {present:,} pairs kept, {kept / max(present, 1):.1%}")


if __name__ == "__main__":
    main()
