"""From objects to a scene graph: RePN, pair features, a relation head, ranking."""

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sgg.core import Vocabulary
from sgg.core.boxes import area
from sgg.core.vocabulary import mirror_ids
from sgg.modeling.encoder import GraphEncoder
from sgg.modeling.frequency import FrequencyBias, FrequencyStage, predicate_prior
from sgg.modeling.geometry import pair_geometry
from sgg.modeling.heads import RELATION_HEADS
from sgg.modeling.heads.base import Logits, ProposedGraph, RelationHead
from sgg.modeling.mirror import ChiralGeometry
from sgg.modeling.nodes import Example, Nodes, Prediction, Truth, gather_pairs, gather_rows
from sgg.modeling.noise import NodeNoise
from sgg.modeling.ranking import Ranking
from sgg.modeling.repn import RePN, top_pairs
from sgg.modeling.targets import Targets
from sgg.modeling.text_labels import TextLabels

if TYPE_CHECKING:
    from detectron2.config import CfgNode

# Each image's loss is divided by its related pairs plus this, so that one with none has a loss too.
SPARE_PAIRS = 8


class Described(NamedTuple):
    """The nodes, with what every later step needs to know of them."""

    nodes: Nodes
    labels: Tensor  # [b, n]
    scores: Tensor  # [b, n]
    embedded: Tensor  # [b, n, label_dim]
    possible: Tensor  # [b, n, n]
    geometry: Tensor  # [b, n, n, PAIR_DIM]
    relatedness: Tensor | None  # [b, n, n] RePN's logits


class RelationStage(nn.Module):
    def __init__(
        self,
        label_embedding: nn.Module,
        repn: RePN | None,
        encoder: GraphEncoder,
        head: RelationHead,
        ranking: Ranking,
        frequency_bias: FrequencyBias | None = None,
        top_k: int = 256,
        relatedness_power: float = 0.0,
        after_soft_nms: bool = False,
        noise: NodeNoise | None = None,
    ) -> None:
        super().__init__()
        self.label_embedding, self.repn, self.encoder = label_embedding, repn, encoder
        self.head, self.ranking, self.frequency_bias = head, ranking, frequency_bias
        self.top_k, self.relatedness_power = top_k, relatedness_power
        self.after_soft_nms, self.noise = after_soft_nms, noise or NodeNoise()

    @classmethod
    def from_config(
        cls,
        cfg: "CfgNode",
        vocabulary: Vocabulary,
        triplet_counts: Tensor,
        feature_dim: int = 0,
        context_dim: int = 0,
    ) -> "RelationStage":
        own = cfg.MODEL.RELATION
        classes, predicates = len(vocabulary.objects), len(vocabulary.predicates)
        label_embedding: nn.Linear | TextLabels
        if (text := own.TEXT).ENCODER:
            label_embedding = TextLabels(classes, own.LABEL_DIM, text.ENCODER, text.DIM, text.NOISE)
            classes = 0  # nothing else is indexed by class
        else:
            label_embedding = nn.Linear(classes + 1, own.LABEL_DIM, bias=False)
            nn.init.normal_(label_embedding.weight, std=0.5)
        pixel_dims = (feature_dim, context_dim) if own.USE_PIXELS else (0, 0)
        prior, chiral = predicate_prior(triplet_counts, predicates), None
        if own.CHIRAL:
            mirrored = mirror_ids(vocabulary.predicates, own.MIRRORED)
            chiral = ChiralGeometry(own.DIM, mirrored.tolist())
            prior = chiral.symmetrised(F.pad(prior, (0, 1)))[:-1]
        bias = None
        if own.FREQUENCY_BIAS:
            bias = FrequencyBias(triplet_counts, classes, predicates, own.FREQUENCY_TRUST)
        return cls(
            label_embedding,
            RePN.from_config(cfg) if cfg.MODEL.REPN.ENABLED else None,
            GraphEncoder(own.DIM, own.LABEL_DIM, *pixel_dims, own.PIXEL_DROPOUT, chiral),
            RELATION_HEADS[own.ALGORITHM].from_config(cfg, classes, predicates),
            Ranking.from_config(cfg, prior),
            bias,
            cfg.MODEL.REPN.TOP_K,
            cfg.TEST.RELATEDNESS_POWER,
            after_soft_nms=cfg.MODEL.ROI_HEADS.SOFT_NMS_TEST > 0,
            noise=NodeNoise(own.NODE_DROPOUT, cfg.INPUT.BOX_JITTER),
        )

    def forward(self, examples: list[Example]) -> dict[str, Tensor]:
        """The training losses, each a mean over the examples, which may be on any device."""
        # Given boxes are far fewer than detections, so each kind is padded on its own.
        kinds = [[one for one in examples if one.nodes.labelled[0] == kind] for kind in (0, 1)]
        losses = [self._summed_losses(kind) for kind in kinds if kind]
        return {
            name: torch.stack([part[name] for part in losses]).sum() / len(examples)
            for name in losses[0]
        }

    def _summed_losses(self, examples: list[Example]) -> dict[str, Tensor]:
        device = self.ranking.prior.device
        nodes = Nodes.join([self.noise.thinned(example.nodes) for example in examples]).to(device)
        truth = Truth.join([example.truth for example in examples]).to(device)
        targets, seen = Targets(nodes, truth), self.describe(self.noise.jittered(nodes))
        related = targets.related() & seen.possible
        # The head learns from the true pairs, and from those that RePN would wrongly hand it.
        merit = seen.relatedness
        if merit is None:
            merit = torch.rand(related.shape, device=device)
        pairs, valid = top_pairs(merit.detach() + 1e3 * related, seen.possible, self.top_k)
        graph, logits = self._classify(seen, pairs, valid, truth)

        weight = 1 / (related.sum(dim=(1, 2)) + SPARE_PAIRS)
        answers = targets.predicates(pairs, len(self.ranking.prior))
        per_pair = self.head.losses(graph, logits, answers)
        per_pair["loss_predicate"] = -(logits.predicates.log_softmax(dim=-1) * answers).sum(dim=-1)
        losses = {name: (loss * valid).sum(dim=1) @ weight for name, loss in per_pair.items()}
        if seen.relatedness is not None:
            repn = F.binary_cross_entropy_with_logits(merit, related.float(), reduction="none")
            losses["loss_repn"] = (repn * seen.possible).sum(dim=(1, 2)) @ weight
        label = F.cross_entropy(logits.objects.mT, targets.labels.clamp(min=0), reduction="none")
        predicted = nodes.valid & ~nodes.labelled[:, None]
        losses["loss_object"] = ((label * predicted).sum(1) / predicted.sum(1).clamp(min=1)).sum()
        return losses

    def describe(self, nodes: Nodes) -> Described:
        embedded, geometry = self.label_embedding(nodes.probabilities), pair_geometry(nodes)
        relatedness = None
        if self.repn is not None:
            relatedness = self.repn(embedded, self.encoder.for_heads(geometry))
        possible = nodes.possible_pairs()
        return Described(nodes, *nodes.best_labels(), embedded, possible, geometry, relatedness)

    def propose(self, seen: Described) -> tuple[Tensor, Tensor]:
        """The pairs to classify [b, k, 2], and which are real [b, k]. Without RePN, all of them."""
        if self.repn is None or seen.relatedness is None:
            return seen.nodes.all_pairs()
        # Two doubtful boxes cannot make a high-ranking triplet, however related their classes.
        doubt = seen.scores.clamp(min=1e-9).log()
        merit = F.logsigmoid(seen.relatedness) + doubt[:, :, None] + doubt[:, None, :]
        pairs, valid = top_pairs(merit, seen.possible, self.top_k)
        return pairs, valid & ~self.repn.suppressed(pairs, seen.nodes.boxes, seen.labels)

    def predict(self, nodes: Nodes) -> Prediction:
        seen = self.describe(nodes)
        pairs, valid = self.propose(seen)
        logits = self._classify(seen, pairs, valid)[1]
        refined = logits.objects.softmax(dim=-1)
        if self.after_soft_nms:
            # The head does not see which boxes overlap, and could restore a duplicate's score.
            is_detected = nodes.probabilities[..., -1:] > 0  # a given box is never background
            refined = torch.where(is_detected, refined.minimum(nodes.probabilities), refined)
        labels, scores = nodes.best_labels(refined)
        pair_scores = gather_rows(scores, pairs).prod(dim=-1)
        if seen.relatedness is not None and self.relatedness_power:
            pair_scores *= gather_pairs(seen.relatedness, pairs).sigmoid() ** self.relatedness_power
        probabilities = logits.predicates.softmax(dim=-1)[..., :-1]
        return Prediction(labels, scores, *self.ranking(probabilities, pair_scores, pairs, valid))

    def _classify(
        self, seen: Described, pairs: Tensor, valid: Tensor, truth: Truth | None = None
    ) -> tuple[ProposedGraph, Logits]:
        nodes, geometry = seen.nodes, gather_pairs(seen.geometry, pairs)
        objects, relations, sides = self.encoder(nodes, seen.embedded, geometry, pairs)
        if self.frequency_bias is None:
            bias = relations.new_zeros(*valid.shape, len(self.ranking.prior) + 1)
        else:
            bias = self.frequency_bias(*gather_rows(seen.labels, pairs).unbind(dim=-1), truth)
        graph = ProposedGraph(
            objects,
            relations,
            pairs,
            valid,
            seen.possible,
            object_logits=nodes.probabilities.clamp(min=1e-8).log(),
            predicate_bias=bias,
            geometry=self.encoder.for_heads(geometry),
            labels=seen.labels,
            areas=area(nodes.boxes).round().masked_fill(~nodes.valid, -1),
        )
        logits = self.head(graph)
        if (chiral := self.encoder.chiral) is not None:
            logits = logits._replace(predicates=chiral.oriented(logits.predicates, sides))
        return graph, logits


def build_relations(
    cfg: "CfgNode", vocabulary: Vocabulary, triplet_counts: Tensor, *pixel_dims: int
) -> RelationStage | FrequencyStage:
    if cfg.MODEL.RELATION.FREQUENCY_ONLY:
        return FrequencyStage.from_config(cfg, vocabulary, triplet_counts)
    return RelationStage.from_config(cfg, vocabulary, triplet_counts, *pixel_dims)
