"""VCTree (Tang, Zhang, Wu, Luo, Liu, CVPR 2019): context from a learnt tree over the objects."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sgg.modeling.heads.base import RELATION_HEADS, Logits, ProposedGraph
from sgg.modeling.heads.motifs import MotifsHead
from sgg.modeling.layers import gather_pairs, gather_rows, mlp


class BinaryTree(NamedTuple):
    """Nodes are numbered so that a parent comes before its children. n stands for none."""

    parents: Tensor  # [b, n, 1]
    children: Tensor  # [b, n, 2] left, right


@RELATION_HEADS.register("sg_vctree")
class VCTreeHead(MotifsHead):
    """Motifs on the maximum spanning tree of a pair score. The arguments are `RelationHead`'s."""

    def __init__(self, dim: int, classes: int, predicates: int, dropout: float = 0.0) -> None:
        super().__init__(dim, classes, predicates, dropout)
        self.affinity = mlp(dim, dim, 2 * dim)

    def contexts(self, dim: int) -> tuple[nn.Module, nn.Module]:
        return TreeContext(dim), TreeContext(dim)

    def pair_scores(self, graph: ProposedGraph) -> Tensor:
        """[b, n, n] symmetric logits that two objects are related."""
        first, second = self.affinity(graph.objects.detach()).chunk(2, dim=-1)
        scores = first @ second.mT / first.shape[-1] ** 0.5
        return scores + scores.mT

    @torch.no_grad()
    def arrange(self, graph: ProposedGraph) -> tuple[Tensor, BinaryTree]:
        order, parents = spanning_tree(self.pair_scores(graph), graph.areas >= 0)
        return order, binary_tree(parents)

    def losses(self, graph: ProposedGraph, logits: Logits, answers: Tensor) -> dict[str, Tensor]:
        scores, related = gather_pairs(self.pair_scores(graph), graph.pairs), 1 - answers[..., -1]
        return {"loss_tree": F.binary_cross_entropy_with_logits(scores, related, reduction="none")}


def spanning_tree(scores: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    """Prim's algorithm on [b, n, n] logits, from the object with the highest mean probability.

    The result is the objects in the order that they join, [b, n], with those outside `real` last,
    and the place of each one's parent in that order, [b, n]; n for the root and for padding.
    """
    count, lowest = real.shape[1], torch.finfo(scores.dtype).min
    rows = torch.arange(count, device=real.device)
    others = real[:, None] & (rows[:, None] != rows)
    newest = (scores.sigmoid() * others).sum(dim=2).where(real, -1).argmax(dim=1, keepdim=True)
    best, parents = (
        torch.full_like(scores[:, 0], lowest),
        torch.full_like(real, count, dtype=rows.dtype),
    )
    order, waiting = [newest], rows != newest
    for step in range(count - 1):
        offers = gather_rows(scores, newest)[:, 0]
        better = waiting & real & (offers > best)
        best, parents = offers.where(better, best), parents.masked_fill(better, step)
        newest = best.where(waiting, -torch.inf).argmax(dim=1, keepdim=True)
        waiting = waiting & (rows != newest)
        order.append(newest)
    joined = torch.cat(order, dim=1)
    return joined, parents.gather(1, joined)


def binary_tree(parents: Tensor) -> BinaryTree:
    """A node's first child goes on its left, and its next sibling on its right."""
    count = parents.shape[1]
    rows = torch.arange(count, device=parents.device)

    def first(mask: Tensor) -> Tensor:
        return rows.where(mask, count).amin(dim=-1)

    siblings = (parents[:, :, None] == parents[:, None]) & (parents < count)[:, None]
    left, right = first(parents[:, None] == rows[:, None]), first(siblings & (rows > rows[:, None]))
    above = first((left[:, None] == rows[:, None]) | (right[:, None] == rows[:, None]))
    return BinaryTree(above[..., None], torch.stack([left, right], dim=-1))


class TreeContext(nn.Module):
    """A residual bidirectional TreeLSTM, `dim` wide, from the leaves up and from the root down."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.upward, self.downward = TreeLSTM(dim, dim // 2, 2), TreeLSTM(dim, dim - dim // 2, 1)

    def forward(self, nodes: Tensor, tree: BinaryTree) -> Tensor:
        steps = range(nodes.shape[1])
        upward = self.upward(nodes, tree.children, steps[::-1])
        return nodes + torch.cat([upward, self.downward(nodes, tree.parents, steps)], dim=-1)


class TreeLSTM(nn.Module):
    """Tai et al.'s N-ary cell: `dim` inputs, `hidden` outputs, and a forget gate per branch."""

    def __init__(self, dim: int, hidden: int, branches: int) -> None:
        super().__init__()
        self.hidden = hidden
        self.from_input = nn.Linear(dim, (3 + branches) * hidden)
        self.from_branches = nn.Linear(branches * hidden, (3 + branches) * hidden, bias=False)

    def forward(self, nodes: Tensor, sources: Tensor, steps: range) -> Tensor:
        """Node i of [b, n, dim] reads the nodes `sources[:, i]`, which `steps` visits before it."""
        inputs = self.from_input(nodes).unbind(dim=1)
        states = nodes.new_zeros(len(nodes), len(steps) + 1, 2 * self.hidden)
        for step in steps:
            outputs, cells = gather_rows(states, sources[:, step]).chunk(2, dim=-1)
            gates = inputs[step] + self.from_branches(outputs.flatten(1))
            gates = gates.unflatten(1, (-1, self.hidden))
            update, opened = gates[:, :1].tanh(), gates[:, 1:].sigmoid()
            cell = (opened[:, 1:] * torch.cat([update, cells], dim=1)).sum(dim=1)
            states[:, step] = torch.cat([opened[:, 0] * cell.tanh(), cell], dim=-1)
        return states[:, :-1, : self.hidden]
