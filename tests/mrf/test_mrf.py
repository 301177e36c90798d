import itertools
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, SHARED, needs_real_data
from scipy import sparse
from scipy.sparse.csgraph import maximum_flow

from sgg import InputError
from sgg.mrf import diffusion, energy, graph_cut, icm, independent, lattice, potts
from tools.benchmark.graph_cut import peer_cut, peer_inputs
from tools.experiments.denoising import experiment, load_x

PAIR = np.ones((2, 2)), potts([1.0]), np.array([[0, 1]])


def products(node_pot, edge_pot, edges):
    """Every choice of states [2^n, n], and its product of potentials."""
    states = np.array(list(itertools.product([0, 1], repeat=len(node_pot))))
    factors = [node_pot[i, states[:, i]] for i in range(len(node_pot))]
    factors += [
        pot[states[:, i], states[:, j]] for pot, (i, j) in zip(edge_pot, edges, strict=True)
    ]
    return states, np.prod(factors, axis=0)


def random_field(random, zeros=0.0, attractive=True):
    """Lopsided potentials on a graph with loops, repeated edges and lone nodes. Half have ties."""
    nodes, count = random.integers(1, 10), random.integers(0, 16)
    tied = random.random() < 0.5

    def potentials(*shape):
        values = random.integers(1, 4, shape) if tied else np.exp(random.normal(0, 1.5, shape))
        return values * (random.random(shape) >= zeros)

    edge_pot = potentials(count, 2, 2)
    if attractive:
        repels = edge_pot[:, 0, 0] * edge_pot[:, 1, 1] < edge_pot[:, 0, 1] * edge_pot[:, 1, 0]
        edge_pot[repels] = edge_pot[repels, ::-1]
    return potentials(nodes, 2), edge_pot, random.integers(nodes, size=(count, 2))


@pytest.fixture(params=["diffusion and search", "search alone"])
def stages(request, monkeypatch):
    if request.param == "search alone":
        monkeypatch.setattr(diffusion, "diffuse", lambda network: True)


@pytest.mark.parametrize("zeros", [0, 0.05, 0.2])
def test_the_cut_equals_brute_force(stages, zeros):
    random, impossible = np.random.default_rng(0), 0
    for _ in range(500):
        field = random_field(random, zeros)
        states, product = products(*field)
        if product.max() == 0:
            impossible += 1
            with pytest.raises(InputError, match="rule out every choice"):
                graph_cut(*field)
            continue
        found = graph_cut(*field)
        assert product[(states == found).all(axis=1)] == pytest.approx(product.max(), rel=1e-9)
        assert energy(found, *field) == pytest.approx(-np.log(product.max()))
    assert (impossible > 0) == (zeros > 0) and impossible < 400


@pytest.mark.parametrize("coupling", [0.3, 1, 3, 30])
@pytest.mark.parametrize("graph", ["plane", "volume", "random", "chain", "star"])
def test_the_cut_has_pymaxflows_energy(stages, graph, coupling):
    pytest.importorskip("maxflow")
    random, others = np.random.default_rng(0), np.arange(1, 2000)
    edges = {
        "plane": lattice(90, 110),
        "volume": lattice(12, 14, 16),
        "random": np.column_stack([others.repeat(3), random.integers(others.repeat(3))]),
        "chain": lattice(20_000),
        "star": np.column_stack([others, 0 * others]),
    }[graph]
    node_pot = np.exp(random.normal(size=(edges.max() + 1, 2)))
    field = node_pot, potts(random.uniform(0, coupling, len(edges))), edges
    expected = energy(peer_cut(*peer_inputs(*field)), *field)
    assert energy(graph_cut(*field), *field) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_the_cut_equals_scipys_flow_on_directed_networks_with_hard_constraints(stages, seed):
    random, nodes, hard = np.random.default_rng(seed), 3000, 10**6
    edges = np.unique(random.integers(nodes, size=(3 * nodes, 2)), axis=0)
    edges = edges[edges[:, 0] != edges[:, 1]]
    costs = np.where(random.random(len(edges)) < 0.1, hard, random.integers(4, size=len(edges)))
    terminals = random.integers(8, size=(nodes, 2))  # the cost of each state
    terminals[:10, 0] = terminals[10:20, 1] = hard
    edge_pot = np.ones((len(edges), 2, 2))
    edge_pot[:, 1, 0] = np.exp(-costs)
    field = np.exp(-terminals), edge_pot, edges
    everyone, source, sink = np.arange(nodes), np.full(nodes, nodes), np.full(nodes, nodes + 1)
    ends = np.r_[edges[:, 0], source, everyone], np.r_[edges[:, 1], everyone, sink]
    network = sparse.csr_array((np.r_[costs, *terminals.T], ends), (nodes + 2,) * 2, np.int32)
    flow = maximum_flow(network, nodes, nodes + 1).flow_value
    assert energy(graph_cut(*field), *field) == pytest.approx(flow, rel=1e-12)


@pytest.mark.parametrize("zeros", [0, 0.1])
def test_icm_is_the_textbook_procedure_even_where_edges_repel(zeros):
    random = np.random.default_rng(0)
    for _ in range(150):
        field = random_field(random, zeros, attractive=False)
        expected, found = independent(field[0]), icm(*field)
        flips = np.eye(len(found), dtype=int)
        assert all(energy(found ^ flip, *field) >= energy(found, *field) - 1e-9 for flip in flips)
        if energy(expected, *field) < np.inf:
            for flip in list(flips) * len(flips):
                if energy(expected ^ flip, *field) < energy(expected, *field) - 1e-9:
                    expected ^= flip
            assert found.tolist() == expected.tolist()


def test_the_three_decoders_on_a_worked_chain():
    # The middle two would both gain by following the ends, but neither gains alone.
    node_pot, edges = [[1, 99], [2, 1], [2, 1], [1, 99]], lattice(4)
    field = node_pot, potts([1, 2, 1]), edges
    assert independent(*field).tolist() == icm(*field).tolist() == [1, 0, 0, 1]
    assert graph_cut(*field).tolist() == [1, 1, 1, 1]


@needs_real_data
def test_the_x_experiment():
    rows = experiment(load_x(SHARED / "X.mat"), 20)[0].rows[1:]
    assert [float(row[1]) for row in rows] == pytest.approx([164, 42, 33], rel=0.06)
    assert float(rows[0][2]) > float(rows[1][2]) > float(rows[2][2])


@pytest.mark.parametrize("shape", [(1,), (4,), (1, 3), (3, 4), (2, 1, 3), (2, 3, 4)])
def test_a_lattice_joins_the_cells_one_step_apart(shape):
    cells = np.array(list(np.ndindex(shape)))
    expected = np.argwhere(np.triu(abs(cells[:, None] - cells).sum(axis=2) == 1))
    assert sorted(lattice(*shape).tolist()) == sorted(lattice(shape).tolist()) == expected.tolist()


@pytest.mark.parametrize("decode", [graph_cut, icm])
def test_any_kind_of_array_gives_the_same_states_and_is_left_alone(decode):
    import torch

    random, edges = np.random.default_rng(0), lattice(6, 7)
    node_pot = np.exp(random.normal(0, 3, (42, 2)))
    shared = np.broadcast_to(np.array([[3, 1], [1, 2]]), (len(edges), 2, 2))
    field = node_pot, shared.astype(float), edges
    before, expected = [array.copy() for array in field], decode(*field).tolist()
    assert all(map(np.array_equal, field, before)) and 0 < sum(expected) < 42
    for other in (
        [array.tolist() for array in field],
        map(np.asfortranarray, field),
        (node_pot.astype(np.float32), shared, edges.astype(np.uint8)),
        (node_pot * 1e-300, shared * 1e300, edges),
    ):
        assert decode(*other).tolist() == expected
    assert torch.equal(decode(*map(torch.tensor, field)), torch.tensor(expected))
    assert decode([[1, 2], [1, 1]], [], []).tolist() == [1, 0]
    assert decode([], [], []).tolist() == []


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("spread", [0.01, 10])
def test_edges_that_balance_but_for_rounding_are_attractive(kind, spread):
    rows, columns = np.exp(np.random.default_rng(0).normal(0, spread, (2, 5000, 2))).astype(kind)
    edge_pot, edges = rows[:, :, None] * columns[:, None], np.arange(10_000).reshape(-1, 2)
    states = graph_cut(np.ones((10_000, 2)), edge_pot, edges)
    assert (states[::2] == rows.argmax(axis=1)).all()


@pytest.mark.parametrize("bad", [[[1, 1.000001], [1, 1]], [[0, 1], [1, 1]], [[1, 1], [1, 0]]])
def test_a_repulsive_edge_is_refused_by_name(bad):
    edge_pot = potts(np.ones(9999))
    edge_pot[9000] = bad
    with pytest.raises(InputError, match="edge 9000, between nodes 9000 and 9001, is not attract"):
        graph_cut(np.ones((10_000, 2)), edge_pot, lattice(10_000))


@pytest.mark.parametrize("decode", [graph_cut, icm])
@pytest.mark.parametrize(
    ("place", "bad", "message"),
    [
        (0, [[1, 1], [1, -1]], r"node_pot\[1\] is \[1, -1\]; potentials must be finite"),
        (0, [[1, np.inf], [1, 1]], r"node_pot\[0\] is"),
        (0, np.ones((2, 3)), r"node_pot must have shape \(rows, 2\), not \(2, 3\)"),
        (0, [[1, 1], [1]], "rows differ in length"),
        (0, [["a", "b"]], "must hold real numbers"),
        (1, [[[1, np.nan], [1, 1]]], r"edge_pot\[0\] is"),
        (1, np.ones((2, 2, 2)), "edge_pot has 2 rows and edges has 1"),
        (2, [[1, 2]], r"edges\[0\] is \[1, 2\], but there are 2 nodes"),
        (2, [[-1, 0]], r"edges\[0\] is"),
        (2, [[0.5, 1]], "edges must hold integers"),
        (2, None, "edges must have shape"),
    ],
)
def test_bad_fields_are_refused(decode, place, bad, message):
    with pytest.raises(InputError, match=message):
        decode(*PAIR[:place], bad, *PAIR[place + 1 :])


def test_numba_loads_late_and_caches_even_where_the_package_cannot_be_written(tmp_path):
    shutil.copytree(ROOT / "sgg", tmp_path / "sgg", ignore=shutil.ignore_patterns("__pycache__"))
    for package in "mrf", "correspondence":
        (tmp_path / "sgg" / package / "__pycache__").touch()  # unlike permissions, this stops root
    script = """
import sys, sgg.mrf
assert "numba" not in sys.modules
assert sgg.mrf.icm([[1, 9], [2, 1]], sgg.mrf.potts([1]), [[0, 1]]).tolist() == [1, 1]
print(len(sgg.mrf.local_search.improve.stats.cache_hits))
"""

    def cache_hits(cache, more=""):
        variables = {key: value for key, value in os.environ.items() if "NUMBA" not in key}
        variables |= {"HOME": str(cache), "XDG_CACHE_HOME": str(cache), "PYTHONPATH": ""}
        command = [sys.executable, "-c", script + more]
        return int(subprocess.check_output(command, cwd=tmp_path, env=variables))

    assert [cache_hits(tmp_path / "cache") for _ in range(2)] == [0, 1]
    assert cache_hits(tmp_path / "sgg/__init__.py", "import sgg.correspondence.data.render") == 0
