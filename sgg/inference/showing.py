"""Which edges a calibrated model shows: true ones that each add something, in a connected graph."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sgg.core.boxes import area
from sgg.inference.edge_truth import Seen, Vectors, edge_evidence, listing_chances
from sgg.modeling.structures import Prediction

HIDING = 0.04  # takes any score below 0.05, the least that `SceneGraph.confident` shows
HIDING_OBJECTS = 0.49  # likewise, below 0.5


@dataclass
class Showing:
    """A checkpoint holds these under "showing"; tools/default_model sets them.

    Attributes:
        weights: [features, 2] of two logistic regressions on `edge_evidence`: for whether an edge
            is true, and whether it goes without saying, as "person has head" does.
        seen: the words of the training data, for that evidence.
        listing_power: an edge's interest is its chance of saying something, times that of being
            listed by an annotator to this power,
        size_power: times its smaller end's share of the image to this power.
        least_chance: of being true, for an edge of no interest to be shown.
        leniency: times its interest is taken off that.
        edges: the most that are shown.
        fewest: once so many are shown, those that probably go without saying are passed over.
        repetition: multiplies the interest for each shown edge between the same two names, and
            once more if both ends are shown already.
        isolation: below 1, an edge that touches no shown edge is picked later.
        objects: those without a shown edge are shown only until there are so many in all.
        least_first_chance: is enough for the first edge between two names.
    """

    weights: Tensor
    seen: Seen
    listing_power: float
    size_power: float
    least_chance: float
    leniency: float
    edges: int
    fewest: int
    repetition: float
    isolation: float
    objects: int
    least_first_chance: float = 1.0

    def __call__(
        self,
        found: Prediction,
        size: tuple[float, float],
        vectors: Vectors,
        are_given: bool = False,
    ) -> Prediction:
        """A shown edge scores its chance of being true, and any other `HIDING` times that.

        If the objects `are_given`, by a user or another detector, they are judged as certain, and
        their scores multiply the result.
        """
        if len(found.relations) == 0:
            return found
        listed, factors = listing_chances(found), torch.ones_like(found.relation_scores)
        judged = found
        if are_given:
            factors = found.scores[found.relations[:, :2]].prod(dim=1)
            judged = found._replace(scores=torch.ones_like(found.scores), relation_scores=listed)
        chances, obvious = (
            (edge_evidence(judged, size, vectors, self.seen) @ self.weights).sigmoid().T
        )
        # The regression has seen only each pair's best predicate; the others follow in proportion.
        pairs = found.relations[:, :2].unique(dim=0, return_inverse=True)[1]
        best = (pairs[:, None] == pairs).byte().argmax(dim=1)
        chances = chances[best] * listed / listed[best]
        smaller = area(found.boxes)[found.relations[:, :2]].amin(dim=1) / (size[0] * size[1])
        interest = (
            (1 - obvious)
            * listed**self.listing_power
            * smaller.clamp(1e-6, 1).float() ** self.size_power
        )
        is_best = best == torch.arange(len(best))
        hiding = torch.full_like(chances, HIDING)
        hiding[self.chosen(found, chances, is_best * interest * factors, obvious > 0.5)] = 1
        return found._replace(relation_scores=chances).rescored(factors * hiding)

    def uncluttered(self, shown: Prediction) -> Prediction:
        """The surplus objects, which are the small and doubtful ones, score too little to show."""
        is_kept = torch.zeros_like(shown.scores, dtype=torch.bool)
        is_kept[shown.relations[shown.relation_scores > HIDING, :2]] = True
        salience = (shown.scores * area(shown.boxes) ** self.size_power).masked_fill(
            is_kept, torch.inf
        )
        is_kept[salience.argsort(descending=True)[: self.objects]] = True
        return shown._replace(scores=shown.scores.where(is_kept, shown.scores * HIDING_OBJECTS))

    def chosen(
        self, found: Prediction, chances: Tensor, interest: Tensor, is_obvious: Tensor
    ) -> list[int]:
        """The rows of the edges to show, picked greedily by chance times interest."""
        ends = found.relations[:, :2]
        names = found.labels[ends].sort(dim=1).values
        rows: list[int] = []
        while len(rows) < self.edges:
            shown_ends = torch.isin(ends, ends[rows]).sum(dim=1)
            novelty = interest * self.repetition ** (shown_ends == 2)
            is_fit = chances >= self.least_chance - self.leniency * novelty
            is_first = ~(names[:, None] == names[rows]).all(dim=2).any(dim=1)
            is_fit |= is_first & (chances > self.least_first_chance)
            is_fit &= ~is_obvious | (len(rows) < self.fewest)
            worth = is_fit * chances * novelty * self.isolation ** (shown_ends == 0)
            if worth.max() <= 0:
                break
            rows.append(row := int(worth.argmax()))
            interest = interest * self.repetition ** (names == names[row]).all(dim=1)
            interest *= ~torch.isin(ends, ends[row]).all(dim=1)
        return rows
