"""The solvers against pygmtools, their definitions and brute force."""

from itertools import combinations, permutations

import numpy as np
import pygmtools
import pytest
import torch
from PIL import Image, ImageColor

from sgg import InputError
from sgg.matching import (
    Graph,
    accuracy,
    affinity_score,
    cao,
    consistency,
    hungarian,
    mgm_floyd,
    rrwm,
    sinkhorn,
)
from sgg.visualization import draw_matching, matchings
from tools.experiments.keypoints import dense_affinity, shuffled_graphs

LIBRARIES = [np.asarray, torch.as_tensor]
ROWS, COLUMNS = np.array([4, 2, 5, 3]), np.array([4, 5, 3, 3])


def noisy_graphs(count, nodes, noise, seed=0):
    random = np.random.default_rng(seed)
    points = random.random((nodes, 2)) + random.normal(0, noise, (count, nodes, 2))
    return shuffled_graphs(points, random)[1:]


@pytest.mark.parametrize("convert", LIBRARIES)
@pytest.mark.parametrize("shape", [(5, 6), (6, 5)])
@pytest.mark.parametrize("unmatch", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"max_iter": 1}, {"dummy_row": True, "max_iter": 7}, {"tau": 0.003, "max_iter": 200}],
)
def test_sinkhorn_equals_pygmtools(convert, shape, unmatch, options):
    random = np.random.default_rng(0)
    arguments = [random.random((4, *shape)), ROWS, COLUMNS]
    arguments += [random.random((4, side)) for side in shape] * unmatch
    ours = np.asarray(sinkhorn(*map(convert, arguments), **options))
    for index, (rows, columns) in enumerate(zip(ROWS, COLUMNS, strict=True)):
        one = [part[index : index + 1].copy() for part in arguments]
        for scores, count in zip(one[3:], (rows, columns), strict=False):
            scores[:, count:] = -np.inf  # pygmtools would give its dummy rows the padding's scores
        theirs = pygmtools.sinkhorn(*one, **options, backend="numpy")[0]
        assert ours[index, :rows, :columns] == pytest.approx(theirs[:rows, :columns], abs=1e-8)
        assert ours[index].sum() == pytest.approx(ours[index, :rows, :columns].sum())


def test_sinkhorn_in_float32_survives_a_tiny_temperature():
    scores = np.random.default_rng(0).random((20, 8, 8))
    exact, single = (
        sinkhorn(scores.astype(t), tau=0.002, max_iter=300) for t in (float, np.float32)
    )
    assert single == pytest.approx(exact, abs=1e-3)


def test_sinkhorn_and_rrwm_have_true_gradients():
    torch.manual_seed(0)
    scores, rows, columns, matrix = (
        torch.rand(shape, dtype=torch.float64, requires_grad=True)
        for shape in ((2, 3, 4), (2, 3), (2, 4), (6, 6))
    )
    sizes = [3, 2], [2, 4]
    assert torch.autograd.gradcheck(lambda s: sinkhorn(s, *sizes, max_iter=12), scores)
    assert torch.autograd.gradcheck(lambda s, *u: sinkhorn(s, *sizes, *u), (scores, rows, columns))
    assert torch.autograd.gradcheck(lambda k: rrwm(k, 2, 3, max_iter=2, sk_iter=4, beta=3), matrix)


def test_hungarian_with_unmatched_nodes_equals_pygmtools():
    random = np.random.default_rng(0)
    arguments = (
        random.random((4, 5, 6)),
        ROWS,
        COLUMNS,
        random.random((4, 5)),
        random.random((4, 6)) / 2,
    )
    ours = hungarian(*arguments)
    assert np.array_equal(ours, pygmtools.hungarian(*arguments, backend="numpy"))
    assert 0 < ours.sum() < np.minimum(ROWS, COLUMNS).sum()


@pytest.mark.parametrize("convert", LIBRARIES)
@pytest.mark.parametrize("density", [0.15, 1])
def test_rrwm_equals_pygmtools_on_unequal_sizes(convert, density):
    random = np.random.default_rng(0)
    real = (
        (np.arange(6) < COLUMNS[:, None])[:, :, None] & (np.arange(5) < ROWS[:, None])[:, None]
    ).reshape(4, 30)
    matrices = random.random((4, 30, 30)) * (random.random((4, 30, 30)) < density)
    matrices *= real[:, :, None] & real[:, None, :]
    ours = rrwm(convert(matrices), convert(ROWS), convert(COLUMNS), 5, 6, max_iter=8)
    assert type(ours) is type(convert(matrices))
    for index, (rows, columns) in enumerate(zip(ROWS, COLUMNS, strict=True)):
        own = matrices[index][real[index]][:, real[index]]
        theirs = pygmtools.rrwm(own, int(rows), int(columns), max_iter=8, backend="numpy")
        assert np.asarray(ours)[index, :rows, :columns] == pytest.approx(theirs, abs=1e-8)


def test_graphs_give_what_their_dense_affinity_gives():
    random = np.random.default_rng(0)
    graphs = [Graph.from_points(random.random((n, 2)), random.random((n, 2))) for n in (7, 5)]
    matrix = np.zeros((35, 35))
    first, second = graphs
    for (a, b), ours in zip(first.edges, first.edge_features, strict=True):
        for (c, d), theirs in zip(second.edges, second.edge_features, strict=True):
            matrix[c * 7 + a, d * 7 + b] = np.exp(-abs(ours - theirs).sum())
    gaps = abs(first.node_features[None] - second.node_features[:, None]).sum(axis=2)
    matrix += np.diag(np.exp(-gaps).ravel())
    soft = rrwm(graphs)
    assert soft == pytest.approx(rrwm(matrix, 7, 5), abs=1e-5)
    chosen = hungarian(soft)
    expected = chosen.T.ravel() @ matrix @ chosen.T.ravel()
    assert [affinity_score(chosen, k) for k in (graphs, matrix)] == pytest.approx([expected] * 2)


def test_rrwm_finds_the_brute_force_optimum_of_easy_problems():
    for seed in range(5):
        graphs, _ = noisy_graphs(2, 6, 0.005, seed)
        matrix = dense_affinity(graphs)[0, 1]
        best = max(affinity_score(np.eye(6)[list(p)], matrix) for p in permutations(range(6)))
        assert affinity_score(hungarian(rrwm(graphs)), matrix) == pytest.approx(best)


def by_definition(matrices, start, steps, in_place):
    """`steps` lists (the graphs to compose through, λ), on dense matchings, pair by pair."""
    x, (m, _, n, _) = start.copy(), start.shape

    def value(i, j, matching):
        return matching.T.ravel() @ matrices[i, j] @ matching.T.ravel()

    def agreement(state, i, j, matching):
        return 1 - sum(abs(matching - state[i, k] @ state[k, j]).sum() for k in range(m)) / (
            2 * n * m
        )

    for thirds, weight in steps:
        state = x if in_place else x.copy()
        scale = max(value(i, j, x[i, j]) for i, j in combinations(range(m), 2))
        for i, j in combinations(range(m), 2):
            options = []
            for k in [i, *thirds]:
                option = state[i, k] @ state[k, j]
                legs = agreement(state, i, k, state[i, k]) * agreement(state, k, j, state[k, j])
                agrees = agreement(state, i, j, option) if in_place else legs**0.5
                options.append(
                    ((1 - weight) * value(i, j, option) / scale + weight * agrees, option)
                )
            x[i, j] = max(options, key=lambda scored: scored[0])[1]
            x[j, i] = x[i, j].T
    return x


@pytest.mark.parametrize("mode", ["time", "memory"])
@pytest.mark.parametrize("seed", [0, 1])
def test_cao_and_floyd_follow_their_definitions(mode, seed):
    graphs, _ = noisy_graphs(7, 7, 0.12, seed)
    matrices = dense_affinity(graphs).astype(float)
    start = cao(matrices, max_iter=0)
    rounds = [(range(7), weight) for weight in (0, 0, 0.33, 0.363)]
    sweeps = [([k], weight) for weight in (0, 0.4) for k in range(7)]
    for solver, steps, options in (
        (cao, rounds, {"max_iter": 4}),
        (mgm_floyd, sweeps, {"param_lambda": 0.4}),
    ):
        expected = by_definition(matrices, start, steps, mode == "memory")
        assert not np.array_equal(expected, start)
        for given in matrices, torch.as_tensor(matrices), graphs:
            assert np.array_equal(solver(given, start, mode=mode, **options), expected)
    theirs = pygmtools.mgm_floyd(
        matrices, start.copy(), mode=mode, param_lambda=0.4, backend="numpy"
    )
    assert np.array_equal(theirs, expected)


@pytest.mark.parametrize("solver", [cao, mgm_floyd])
def test_many_graphs_correct_one_another(solver):
    graphs, truth = noisy_graphs(12, 10, 0.05)
    start = cao(graphs, max_iter=0)
    result = solver(dense_affinity(graphs), qap_solver=lambda k: rrwm(k, n1max=10, n2max=10))
    assert accuracy(result, truth) > accuracy(start, truth) + 0.05
    assert consistency(result) > consistency(start)


def test_graphs_of_unequal_size_leave_nodes_unmatched():
    points = np.random.default_rng(0).random((8, 2))
    graphs = [Graph.from_points(points[:n], 9 * points[:n]) for n in (8, 6, 7, 0)]
    result = mgm_floyd(graphs)
    assert np.array_equal(result[0, 1], np.diag([1] * 6 + [0] * 2)) and not result[3].any()
    assert affinity_score(result, graphs)[1, 1] == pytest.approx(len(graphs[1].edges) + 6)


def test_consistency_by_its_formula():
    x = cao(noisy_graphs(5, 6, 0.2)[0], max_iter=0)
    gaps = abs(x[:, None] - np.einsum("ikab,kjbc->ikjac", x, x)).sum()
    assert consistency(x) == pytest.approx(1 - gaps / (2 * 6 * 5**3)) and gaps > 0


def test_trivial_graphs_get_trivial_answers():
    line = np.array([[0, 0], [1, 1], [3, 3], [7, 7]])
    assert (
        hungarian(rrwm([Graph.from_points(line), Graph.from_points(line[::-1])])).tolist()
        == np.eye(4)[::-1].tolist()
    )
    empty, point = Graph.from_points([]), Graph.from_points([[1, 2]])
    assert rrwm([empty, point]).shape == (0, 1) and rrwm([point, point]).tolist() == [[1]]
    assert rrwm([Graph.from_points(np.zeros((3, 2)))] * 2).sum() == pytest.approx(1)
    assert rrwm(np.zeros((4, 4)), 2, 2).tolist() == [[0.25] * 2] * 2
    assert cao([empty] * 3).shape == (3, 3, 0, 0) and mgm_floyd([point]).tolist() == [[[[1]]]]
    assert sinkhorn(np.ones((2, 2, 2)), [0, 2], [2, 2]).sum(axis=(1, 2)).tolist() == [0, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rrwm(np.ones((4, 4))), "give n1 or n1max"),
        (lambda: rrwm(np.ones((4, 4)), 2, 3), "must be 6 x 6"),
        (lambda: rrwm(np.diag([np.nan] + [0] * 8), 3, 3), "K holds NaN"),
        (lambda: rrwm(torch.full((4, 4), torch.inf), 2, 2), "K holds NaN"),
        (lambda: rrwm(np.ones((4, 4)), 2, 2, x0=np.ones((3, 3))), "x0 must have"),
        (lambda: cao(np.ones((2, 2, 5, 5))), r"\(m, m, n², n²\)"),
        (lambda: cao(np.full((2, 2, 4, 4), np.nan)), "K holds NaN"),
        (lambda: mgm_floyd(np.ones((2, 2, 4, 4)), mode="fast"), "mode must be"),
        (lambda: sinkhorn(np.full((2, 2), np.nan)), "holds NaN"),
        (lambda: sinkhorn(np.ones((2, 2)), unmatch1=np.ones(2)), "unmatch2"),
        (lambda: Graph.from_points(np.ones((2, 10))), r"\(n, 2\)"),
        (lambda: Graph(2, [[0, 2]]), "below 2"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_picture_marks_right_and_wrong_matches():
    image, points = Image.new("L", (100, 100)), np.array([[50, 25], [50, 75]])
    picture = draw_matching((image, image), (points, points), np.eye(2), np.diag([1, 0]))
    lines = [picture.getpixel((picture.width // 2, y)) for y in (120, 360)]
    assert lines == [ImageColor.getrgb(ink) for ink in (matchings.RIGHT, matchings.WRONG)]


@pytest.mark.parametrize("solver", ["cao", "mgm_floyd"])
def test_from_the_default_start_the_answers_are_those_of_pygmtools(solver):
    matrices = dense_affinity(noisy_graphs(8, 7, 0.15)[0]).astype(float)
    ours = {"cao": cao, "mgm_floyd": mgm_floyd}[solver](matrices)
    assert np.array_equal(ours, getattr(pygmtools, solver)(matrices, backend="numpy"))


def test_extreme_scores_for_staying_single():
    scores = np.zeros((2, 1), np.float32), None, None, np.float32([2, 2]), np.float32([-2])
    exact = pygmtools.sinkhorn(*(x if x is None else x.astype(float) for x in scores), tau=0.01)
    assert sinkhorn(*scores, tau=0.01) == pytest.approx(exact, abs=1e-4)
    for must in (-1e9, -np.inf):
        crossed = np.float32([[0, 1], [1, 0]])
        assert np.array_equal(hungarian(crossed, None, None, [must] * 2, [0, 0]), crossed)


def test_further_arguments_may_be_of_another_kind_and_keep_their_gradient():
    matrix, start = torch.rand(4, 4, dtype=torch.float64), torch.nn.Parameter(torch.rand(2, 2))
    rrwm(matrix, 2, 2, x0=start, max_iter=1, beta=1)[0, 0].backward()
    assert start.grad.any()
    assert affinity_score(np.eye(2), matrix) == pytest.approx(matrix[::3, ::3].sum())
    assert sinkhorn(torch.zeros(1, 1), None, None, np.zeros(1), np.zeros(1), max_iter=1) == 0.5


def test_a_partial_matching_of_graphs_is_scored_as_given():
    graphs, partial = noisy_graphs(2, 6, 0.01)[0], np.diag([1.0, 1, 1, 1, 0, 0])
    expected = affinity_score(partial, dense_affinity(graphs)[0, 1])
    assert affinity_score(partial, graphs) == pytest.approx(expected)


def test_the_picture_refuses_transposed_points_and_soft_matchings():
    images = [Image.new("L", (9, 9))] * 2
    with pytest.raises(InputError, match=r"\(n, 2\)"):
        draw_matching(images, np.ones((2, 2, 3)), np.eye(3))
    with pytest.raises(InputError, match="0 or 1"):
        draw_matching(images, np.ones((2, 3, 2)), np.eye(3) / 3)
