"""The recall metrics, from the outcomes."""

from collections.abc import Sequence

import numpy as np

from sgg.core.ragged import owners, row_keys, starts_of
from sgg.evaluation.outcomes import CAUSES, Outcomes
from sgg.evaluation.tally import Tally

FAMILIES = (
    *("R", "mR", "F1", "zR", "ngR", "ngmR", "ngzR", "phrR", "pairR"),
    *("SGGen+", "SGGen+O", "SGGen+P", "SGGen+T", "ceiling"),
)


class Metrics:
    def __init__(
        self, outcomes: Outcomes, ks: Sequence[int], pooled: bool, seen: np.ndarray | None
    ) -> None:
        """`seen` is [triplets, 3], the training split's label triplets, if they are known."""
        self.outcomes, self.ks = outcomes, ks
        images = owners(starts_of(outcomes.relation_counts))

        def recalls(infix: str) -> dict[str, np.ndarray]:
            constrained = self._hits(f"{infix}R", outcomes.rank)
            return constrained | ({} if pooled else self._hits(f"ng{infix}R", outcomes.free_rank))

        overall = recalls("") | self._hits("pairR", outcomes.pair_rank)
        overall["ceiling"] = outcomes.cause > CAUSES.index("end mislabelled")
        if pooled:
            overall |= self._hits("phrR", outcomes.phrase_rank)
        self.by_predicate = Tally.of(recalls("m"), images, outcomes.triplets[:, 2], pooled)
        self.tallies = [Tally.of(overall, images, pooled=pooled), self.by_predicate]
        if not pooled:
            self.tallies += self._sggen_plus(images)
        if seen is not None and (unseen := _unseen(outcomes.triplets, seen)).any():
            zero_shot = {name: hits[unseen] for name, hits in recalls("z").items()}
            self.tallies.append(Tally.of(zero_shot, images[unseen], pooled=pooled))

    def _hits(self, family: str, ranks: np.ndarray) -> dict[str, np.ndarray]:
        return {f"{family}@{k}": ranks < k for k in self.ks}

    def _sggen_plus(self, relation_images: np.ndarray) -> list[Tally]:
        found = self.outcomes
        object_images = owners(starts_of(found.object_counts))
        entries = np.concatenate([found.object_rank, found.predicate_rank, found.rank])
        entry_images = np.concatenate([object_images, relation_images, relation_images])
        relations = self._hits("SGGen+P", found.predicate_rank) | self._hits("SGGen+T", found.rank)
        return [
            Tally.of(self._hits("SGGen+", entries), entry_images),
            Tally.of(self._hits("SGGen+O", found.object_rank), object_images),
            Tally.of(relations, relation_images),
        ]

    def scores(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Weights [images, samples] give each metric's [samples] percentages."""
        scores = {name: x for tally in self.tallies for name, x in tally.scores(weights).items()}
        for k in self.ks:
            recall, mean_recall = scores[f"R@{k}"], scores[f"mR@{k}"]
            scores[f"F1@{k}"] = 2 * recall * mean_recall / np.maximum(recall + mean_recall, 1e-12)
        return dict(sorted(scores.items(), key=lambda item: FAMILIES.index(item[0].split("@")[0])))

    def per_predicate(self, names: Sequence[str]) -> dict[str, dict[str, float]]:
        """Each predicate's count and recalls, the commonest first."""
        tally, counts = self.by_predicate, np.bincount(self.outcomes.triplets[:, 2])
        columns = [name.replace("mR", "R") for name in tally.names]
        shares = tally.by_group(np.ones((len(self.outcomes.relation_counts), 1)))
        rows = {
            names[group]: {"count": int(counts[group])}
            | dict(zip(columns, row[0].tolist(), strict=True))
            for group, row in zip(tally.groups, shares, strict=True)
        }
        return dict(sorted(rows.items(), key=lambda item: (-item[1]["count"], item[0])))

    def misses(self) -> dict[str, dict[str, int]]:
        """At each K, how many true triplets were hit, and how many were missed for each cause."""
        table = {}
        for k in self.ks:
            missed = self.outcomes.rank >= k
            causes = np.bincount(self.outcomes.cause[missed], minlength=len(CAUSES)).tolist()
            table[f"R@{k}"] = {"hit": int((~missed).sum())} | dict(zip(CAUSES, causes, strict=True))
        return table


def _unseen(triplets: np.ndarray, seen: np.ndarray) -> np.ndarray:
    keys = row_keys(*np.concatenate([triplets, seen]).T)
    return ~np.isin(keys[: len(triplets)], keys[len(triplets) :])
