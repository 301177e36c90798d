import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import minimum_spanning_tree

from sgg.modeling.heads.vctree import TreeContext, binary_tree, spanning_tree

# 0 has the children 1, 2 and 4, and 1 has the child 3. 5 is padding, and 6 stands for none.
PARENTS = torch.tensor([[6, 0, 0, 1, 0, 6]])


@pytest.mark.parametrize("seed", range(3))
def test_the_tree_is_scipys_maximum_spanning_tree(seed):
    torch.manual_seed(seed)
    scores, real = torch.randn(4, 9, 9), torch.rand(4, 9) < 0.8
    scores = scores + scores.mT
    for own, rows, order, parents in zip(scores, real, *spanning_tree(scores, real), strict=True):
        count, ids = int(rows.sum()), rows.nonzero()[:, 0].numpy()
        assert sorted(order.tolist()) == list(range(9)) and rows[order[:count]].all()
        assert parents[0] == 9 and (parents[count:] == 9).all()
        assert (parents[1:count] < torch.arange(1, count)).all()
        edges = zip(order[1:count].tolist(), order[parents[1:count]].tolist(), strict=True)
        expected = minimum_spanning_tree(100 - own[rows][:, rows].numpy()).nonzero()
        assert set(map(frozenset, edges)) == set(map(frozenset, ids[np.transpose(expected)]))


def test_first_children_go_left_and_next_siblings_right():
    tree = binary_tree(PARENTS)
    assert tree.children[0].tolist() == [[1, 6], [3, 2], [6, 4], [6, 6], [6, 6], [6, 6]]
    assert tree.parents[0, :, 0].tolist() == [6, 0, 1, 1, 2, 6]


def test_the_tree_lstm_equals_its_recursive_definition_and_so_do_its_gradients():
    torch.manual_seed(0)
    context, tree = TreeContext(4), binary_tree(PARENTS)
    nodes = torch.randn(1, 6, 4, requires_grad=True)

    def state(lstm, sources, node):
        if node == 6:
            return torch.zeros(2), torch.zeros(2)
        outputs, cells = zip(*(state(lstm, sources, x) for x in sources[0, node]), strict=True)
        gates = lstm.from_input(nodes[0, node]) + lstm.from_branches(torch.cat(outputs))
        update, out, into, *forgets = gates.split(2)
        kept = sum(forget.sigmoid() * cell for forget, cell in zip(forgets, cells, strict=True))
        cell = into.sigmoid() * update.tanh() + kept
        return out.sigmoid() * cell.tanh(), cell

    ways = (context.upward, tree.children), (context.downward, tree.parents)
    rows = [torch.cat([state(*way, node)[0] for way in ways]) for node in range(6)]
    results = context(nodes, tree), nodes + torch.stack(rows)
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad((x**2).sum(), nodes) for x in results))
