"""Graph R-CNN (Yang, Lu, Lee, Batra and Parikh, ECCV 2018)."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor, nn

from sgg.modeling.baselines import SceneGraphModel
from sgg.modeling.detectors import Detector
from sgg.modeling.features.encoder import GraphEncoder
from sgg.modeling.features.geometry import pair_geometry
from sgg.modeling.heads import Logits, ProposedGraph, RelationHead
from sgg.modeling.layers import full_precision
from sgg.modeling.priors import Priors
from sgg.modeling.relation.frequency import FrequencyBias
from sgg.modeling.relation.ranking import Ranking
from sgg.modeling.relation.repn import AllPairs
from sgg.modeling.structures import Batch, Nodes, Prediction


class RelationOutputs(NamedTuple):
    """What the criterion needs of a forward pass."""

    relatedness: Tensor | None  # [b, n, n] RePN's logits
    graph: ProposedGraph
    logits: Logits


class GraphRCNN(SceneGraphModel):
    """Detects objects, proposes pairs of them, and classifies the graph that they form.

    Args:
        priors: the vocabulary, and the training split's counts.
        detector: gives each image's objects as `Nodes`.
        label_embedding: maps class probabilities [b, n, c + 1] to [b, n, label_dim].
        repn: a `RePN`, or `AllPairs` to classify every pair.
        encoder: gives the first features of objects and pairs.
        head: the attentional GCN, or another of `RELATION_HEADS`.
        frequency_bias: is added to the predicates' logits, unless it is None.
        ranking: turns logits into each image's best triplets.
        tde: debiases the head's logits at test time, unless it is None.
    """

    def __init__(
        self,
        *,
        priors: Priors,
        detector: Detector,
        label_embedding: nn.Module,
        repn: AllPairs,
        encoder: GraphEncoder,
        head: RelationHead,
        frequency_bias: FrequencyBias | None,
        ranking: Ranking,
        tde: nn.Module | None = None,
    ) -> None:
        super().__init__(priors=priors, detector=detector)
        self.label_embedding, self.repn, self.encoder = label_embedding, repn, encoder
        self.head, self.frequency_bias, self.ranking = head, frequency_bias, ranking
        self.tde = tde

    def forward(
        self,
        inputs: Batch | Nodes,
        task: str = "sgdet",
        *,
        sample_pairs: Callable[[Tensor | None, Nodes], tuple[Tensor, Tensor]] | None = None,
        leave_out: Tensor | None = None,
    ) -> Prediction | RelationOutputs:
        """Each image's scene graph or, in training, the logits.

        Args:
            inputs: images, or the objects that the detector found in them earlier.
            task: "sgdet" finds the objects, "sgcls" reads their boxes, "predcls" their labels too.
            sample_pairs: in training, the criterion's choice of pairs in place of RePN's.
            leave_out: in training, the images' own triplets [b, t, 3], for the frequency bias.
        """
        nodes = self.objects(inputs, task)
        with full_precision(self.device):
            labels, geometry = self.label_embedding(nodes.probabilities), pair_geometry(nodes)
            relatedness = self.repn(labels, self.encoder.without_sides(geometry))
            pairs, valid = (sample_pairs or self.repn.propose)(relatedness, nodes)
            graph = self.encoder(nodes, labels, geometry, pairs, valid)
            if self.frequency_bias is not None:
                bias = self.frequency_bias(graph.labels, pairs, leave_out)
                graph = graph._replace(predicate_bias=bias)
            logits = self.head(graph) if self.tde is None else self.tde(self.head, graph)
            logits = self.encoder.with_sides(logits, graph)
            if sample_pairs is not None:
                return RelationOutputs(relatedness, graph, logits)
            prediction = self.ranking(nodes, pairs, valid, logits, relatedness)
        return self.with_masks(prediction, nodes)
