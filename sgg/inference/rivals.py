"""Relations that are seldom true together, such as two people holding one cup.

From boxes alone both look as likely, and the stage scores each pair on its own merits.
"""

from collections.abc import Mapping, Sequence

import torch

from sgg.core.vocabulary import lookup
from sgg.modeling.structures import Prediction

DEMOTION = 0.2  # takes a rival below what is shown, which is a quarter of the best score
SCOPES = ("subject", "object", "image")


class Rivals:
    def __init__(self, groups: Mapping[str, Sequence[Sequence[str]]], names: Sequence[str]) -> None:
        """`groups[scope]` lists sets of predicates; each subject, object or image has one a set."""
        self.claims: dict[int, list[tuple[int, int]]] = {}
        for end, scope in enumerate(SCOPES):
            for group, predicates in enumerate(groups.get(scope, ())):
                for predicate in lookup(predicates, names).tolist():
                    self.claims.setdefault(predicate, []).append((end, group))

    def __call__(self, result: Prediction) -> Prediction:
        """A pair is demoted, with all its predicates, if a better pair has made its best claim."""
        taken: set[tuple[int, int, int]] = set()
        factor_of: dict[tuple[int, int], float] = {}
        factors = []
        for subject, target, predicate in result.relations.tolist():
            if (subject, target) not in factor_of:
                owners = subject, target, 0
                claims = {
                    (end, group, owners[end]) for end, group in self.claims.get(predicate, ())
                }
                if is_first := taken.isdisjoint(claims):
                    taken |= claims
                factor_of[subject, target] = 1.0 if is_first else DEMOTION
            factors.append(factor_of[subject, target])
        return result.rescored(torch.tensor(factors))
