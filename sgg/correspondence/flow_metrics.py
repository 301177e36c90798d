"""Keypoint transfer between photos, and flow and matchability between renderings. In percent."""

from collections.abc import Callable
from dataclasses import replace
from itertools import permutations

import numpy as np

from sgg.correspondence.data.keypoints import Keypoints
from sgg.correspondence.data.quartets import Quartets
from sgg.correspondence.transfer.photo_pairs import Transfer
from sgg.correspondence.transfer.warp import MIN_MATCHABILITY, Warp

PCK_REACH = 0.1  # of the side, with both photos squeezed to a square


def keypoint_scores(
    keypoints: list[Keypoints],
    warp: Callable[[int, int], Warp],
    pairs: list[tuple[int, int]] | None = None,
) -> dict[str, float]:
    """Over all ordered pairs of photos. PCK counts every keypoint, matchable or not."""
    hits, kept = [], []
    for source, target in pairs or permutations(range(len(keypoints)), 2):
        first, second, between = keypoints[source], keypoints[target], warp(source, target)
        _, own, other = np.intersect1d(first.names, second.names, return_indices=True)
        moved, matchability = between.points(first.xy[own])
        misses = (moved - second.xy[other]) / between.target_size
        hits.append(np.linalg.norm(misses, axis=1) <= PCK_REACH)
        kept.append(matchability >= MIN_MATCHABILITY)
    hit, is_kept = np.concatenate(hits), np.concatenate(kept)
    scores = {"PCK": hit, "kept": is_kept, "PCK of kept": hit[is_kept]}
    return {name: 100 * float(cases.mean()) for name, cases in scores.items() if len(cases)}


def rendered_scores(transfer: Transfer, quartets: Quartets, pairs: int) -> dict[str, float]:
    """On pairs in framings, colours and backgrounds that are drawn anew."""
    fresh = replace(quartets, variants=0, third_photo=False)
    hits, said, truths, objects = [], [], [], []
    for seed in range(pairs):
        quartet = fresh((seed % len(fresh.photos), seed))
        warp = transfer.warp(quartet.pictures["s1"], quartet.pictures["s2"])
        errors = np.linalg.norm(warp.flow - quartet.flow, axis=0) / len(quartet.matchable)
        hits.append(errors[quartet.matchable] <= PCK_REACH)
        said.append(warp.matchability > 0.5)
        truths.append(quartet.matchable)
        objects.append(quartet.foreground)
    truth, on_object, hit = np.stack(truths), np.stack(objects), np.concatenate(hits)
    right, scores = np.stack(said) == truth, {"PCK": hit.sum() / max(len(hit), 1)}
    for suffix, among in ("", ...), (" on the object", on_object):
        scores[f"matchability accuracy{suffix}"] = right[among].mean()
        scores[f"commoner class{suffix}"] = 0.5 + abs(truth[among].mean() - 0.5)
    return {name: 100 * float(share) for name, share in scores.items()}
