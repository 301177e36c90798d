"""The attentional graph convolution over object nodes and relation nodes."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from sgg.modeling.layers import gather_rows, masked_softmax, zero_linear


class Edges(NamedTuple):
    """One [b, receivers, senders] matrix per edge type: a mask, or attention weights."""

    subject_from_relation: Tensor  # [b, n, k]
    object_from_relation: Tensor  # [b, n, k]
    object_from_object: Tensor  # [b, n, n]
    relation_from_subject: Tensor  # [b, k, n]
    relation_from_object: Tensor  # [b, k, n]


class AGCN(nn.Module):
    """z_i ← ReLU(z_i + Σ_j α_ij W z_j), with one W for each of the five edge types.

    Args:
        dim: the width of both kinds of node.
        layers: with 0, the nodes stay as they are, and only the attention is computed.
        attention: False averages each node's neighbours.
    """

    def __init__(self, dim: int, *, layers: int = 2, attention: bool = True) -> None:
        super().__init__()
        self.attentions = nn.ModuleList(Attention(dim) for _ in range(attention * max(layers, 1)))
        self.layers = nn.ModuleList(Messages(dim, dim) for _ in range(layers))

    def forward(
        self,
        objects: Tensor,
        relations: Tensor,
        pairs: Tensor,
        valid: Tensor | None = None,
        neighbours: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, list[Edges]]:
        """The new `objects` and `relations`, and each layer's attention α.

        Args:
            objects: [b, n, dim].
            relations: [b, k, dim].
            pairs: [b, k, 2], each relation's subject and object.
            valid: [b, k], False for padding.
            neighbours: [b, n, n], which objects hear which. The default is all the others.
        """
        if valid is None:
            valid = torch.ones_like(pairs[..., 0], dtype=torch.bool)
        if neighbours is None:
            neighbours = torch.eye(objects.shape[1], device=pairs.device)[None] == 0
        edges = connect(pairs, valid, neighbours.expand(len(pairs), -1, -1))
        alphas = [] if self.attentions else [uniform_attention(edges)]
        for depth in range(max(len(self.attentions), len(self.layers))):
            if self.attentions:
                alphas.append(self.attentions[depth](objects, relations, pairs, edges))
            if self.layers:
                to_objects, to_relations = self.layers[depth](objects, relations, alphas[-1])
                objects = (objects + to_objects).relu()
                relations = (relations + to_relations).relu()
        return objects, relations, alphas


def connect(pairs: Tensor, valid: Tensor, possible_pairs: Tensor) -> Edges:
    rows = torch.arange(possible_pairs.shape[1], device=pairs.device)
    subjects, objects = ((pairs[..., end, None] == rows) & valid[..., None] for end in (0, 1))
    return Edges(subjects.mT, objects.mT, possible_pairs, subjects, objects)


def normalise(edges: Edges, logits: Edges) -> Edges:
    """An object normalises each edge type on its own; a relation, its two ends together."""
    into_objects = map(masked_softmax, logits[:3], edges[:3])
    subject_share = (logits.relation_from_subject - logits.relation_from_object).sigmoid()
    return Edges(
        *into_objects,  # type: ignore[misc]
        relation_from_subject=edges.relation_from_subject * subject_share,
        relation_from_object=edges.relation_from_object * (1 - subject_share),
    )


def uniform_attention(edges: Edges) -> Edges:
    zero = torch.zeros((), device=edges.object_from_object.device)
    return normalise(edges, Edges(*(zero.expand_as(mask) for mask in edges)))


class Attention(nn.Module):
    """α_ij = softmax_j(w_hᵀ σ(W_a [z_i, z_j])), with W_a split so that no pair is concatenated.

    It takes `AGCN`'s tensors and the edges' masks, and gives a weight for each edge.

    Args:
        dim: the width of z.
        hidden: the width of W_a's result.
    """

    def __init__(self, dim: int, hidden: int = 32) -> None:
        super().__init__()
        self.hidden = hidden
        self.object_terms = nn.Linear(dim, 6 * hidden)
        self.relation_terms = nn.Linear(dim, 4 * hidden, bias=False)
        self.w_h = nn.Parameter(torch.randn(5, hidden) / hidden)

    def forward(self, objects: Tensor, relations: Tensor, pairs: Tensor, edges: Edges) -> Edges:
        as_subject, as_object, receiver, sender = self.object_terms(objects).split(
            [2 * self.hidden, 2 * self.hidden, self.hidden, self.hidden], dim=-1
        )
        ends = [gather_rows(as_subject, pairs[..., 0]), gather_rows(as_object, pairs[..., 1])]
        hidden = (self.relation_terms(relations) + torch.cat(ends, dim=-1)).relu()
        logits = (hidden.unflatten(-1, (4, self.hidden)) * self.w_h[:4]).sum(dim=-1)  # [b, k, 4]
        to_subject, from_subject, to_object, from_object = logits.unbind(dim=-1)
        between_objects = (receiver[:, :, None] + sender[:, None, :]).relu() @ self.w_h[4]
        return normalise(
            edges,
            Edges(
                to_subject[:, None, :],
                to_object[:, None, :],
                between_objects,
                from_subject[..., None],
                from_object[..., None],
            ),
        )


class Messages(nn.Module):
    """Σ_j α_ij W z_j for every node, with one W per edge type.

    It takes and gives objects [b, n, `object_dim`] and relations [b, k, `relation_dim`].
    """

    def __init__(self, object_dim: int, relation_dim: int) -> None:
        super().__init__()
        self.into_objects = zero_linear(2 * relation_dim + object_dim, object_dim)
        self.from_ends = zero_linear(object_dim, 2 * relation_dim)

    def forward(self, objects: Tensor, relations: Tensor, alpha: Edges) -> tuple[Tensor, Tensor]:
        # W is always applied on the side of the objects, which are fewer.
        received = [
            alpha.subject_from_relation @ relations,
            alpha.object_from_relation @ relations,
            alpha.object_from_object @ objects,
        ]
        as_subject, as_object = self.from_ends(objects).chunk(2, dim=-1)
        return (
            self.into_objects(torch.cat(received, dim=-1)),
            alpha.relation_from_subject @ as_subject + alpha.relation_from_object @ as_object,
        )
