import copy
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_sequence
from torch.testing import assert_close

from sgg import InputError
from sgg.chiral import (
    ChiralActivation,
    ChiralBatchNorm1d,
    ChiralConv1d,
    ChiralDropout,
    ChiralGRU,
    ChiralLinear,
    ChiralLSTM,
    chiral_transform,
)
from tools.experiments.chirality import draw, lifting


class Joints(NamedTuple):
    grouping: tuple
    coordinates: int
    negated: int

    @property
    def size(self):
        return sum(self.grouping) * self.coordinates

    def matrix(self):
        """The transform, entry by entry from its definition."""
        pairs, matrix = self.grouping[0], torch.zeros(self.size, self.size)
        for joint in range(sum(self.grouping)):
            twin = (joint + pairs) % (2 * pairs) if joint < 2 * pairs else joint
            for coordinate in range(self.coordinates):
                row, column = (j * self.coordinates + coordinate for j in (twin, joint))
                matrix[row, column] = -1 if coordinate < self.negated else 1
        return matrix

    def mirror(self, x, dim=-1):
        return (x.movedim(dim, -1) @ self.matrix()).movedim(-1, dim)


def random_joints(random):
    pairs, coordinates = int(random.integers(3)), int(random.integers(1, 4))
    centres = int(random.integers(pairs == 0, 3))
    return Joints((pairs, pairs, centres), coordinates, int(random.integers(coordinates + 1)))


@pytest.fixture(params=range(30))
def sides(request):
    torch.manual_seed(request.param)
    random = np.random.default_rng(request.param)
    all_odd, all_even = Joints((0, 0, 2), 2, 2), Joints((0, 0, 1), 3, 0)
    extremes = [(all_odd, all_even), (all_even, all_odd), (all_odd, all_odd)]
    if request.param < len(extremes):
        return extremes[request.param]
    return random_joints(random), random_joints(random)


def build(kind, source, target, *arguments, **options):
    groupings = source.grouping, target.grouping
    return kind(
        source.size, target.size, *arguments, groupings, source.negated, target.negated, **options
    )


def scrambled(layer):
    for weight in layer.parameters():
        nn.init.uniform_(weight, -1, 1)
    return layer


def assert_near(actual, expected):
    assert_close(actual, expected, atol=1e-5, rtol=0)


def assert_all_learn(layer, output):
    if list(layer.parameters()):
        output.backward(torch.randn_like(output))
    for name, weight in layer.named_parameters():
        assert (weight.grad != 0).all(), name


def test_the_transform_on_three_joints():
    assert chiral_transform(torch.arange(1, 7)).tolist() == [-3, 4, -1, 2, -5, 6]


def test_the_transform_follows_its_definition_in_any_dimension(sides):
    joints, _ = sides
    x = torch.randn(2, joints.size, 3)
    assert torch.equal(chiral_transform(x, joints.grouping, joints.negated, 1), joints.mirror(x, 1))


def test_linear_is_exactly_equivariant_and_equals_its_dense_weight(sides):
    source, target = sides
    layer, x = scrambled(build(ChiralLinear, *sides)), torch.randn(4, 5, source.size)
    assert torch.equal(layer(source.mirror(x)), target.mirror(layer(x)))
    assert_near(layer(x), F.linear(x, layer.dense_weight(), layer.dense_bias()))
    assert layer(x[0, 0]).shape == (target.size,) and layer(x[:0]).shape == (0, 5, target.size)
    assert_all_learn(layer, layer(x))


def test_linear_spans_every_equivariant_affine_map_with_no_spare_parameter(sides):
    source, target = sides
    layer = build(ChiralLinear, *sides)
    # The equivariant [W | b] are the fixed points of M -> T_out M diag(T_in, 1).
    action = torch.kron(target.matrix(), torch.block_diag(source.matrix(), torch.ones(1, 1)))
    dimension = len(action) - np.linalg.matrix_rank(action - torch.eye(len(action)))
    assert sum(weight.numel() for weight in layer.parameters()) == dimension
    maps = [
        torch.column_stack([scrambled(layer).dense_weight(), layer.dense_bias()]).detach().flatten()
        for _ in range(2 * dimension + 1)
    ]
    assert np.linalg.matrix_rank(torch.stack(maps)) == dimension


def test_linear_gradients_match_finite_differences():
    layer = ChiralLinear(6, 8, ([1, 1, 1], [1, 1, 2])).double()
    x = torch.randn(3, 6, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(layer, x, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(lambda x: layer(x) ** 2, x)


def test_a_large_layer_has_half_the_parameters_and_the_usual_scale():
    torch.manual_seed(0)
    layers = ChiralLinear(1020, 1020, [[6, 6, 5]] * 2, 30, 30), nn.Linear(1020, 1020)
    ours, dense = (sum(weight.numel() for weight in layer.parameters()) for layer in layers)
    assert 2 * ours == dense
    x = torch.randn(64, 1020)
    assert layers[0](x).std().item() == pytest.approx(layers[1](x).std().item(), rel=0.03)


def test_convolution(sides):
    source, target = sides
    steps = {"stride": 2, "padding": 1, "dilation": 2}
    layer, x = scrambled(build(ChiralConv1d, *sides, 3, **steps)), torch.randn(2, source.size, 9)
    assert_near(layer(source.mirror(x, 1)), target.mirror(layer(x), 1))
    assert_near(layer(x), F.conv1d(x, layer.dense_weight(), layer.dense_bias(), **steps))
    assert_near(layer(x[0]), layer(x)[0])
    assert_all_learn(layer, layer(x))


@pytest.mark.parametrize("time", [(), (4,)])
def test_batch_norm_is_torchs_on_the_batch_and_its_mirror_image(sides, time):
    joints, _ = sides
    layer = scrambled(ChiralBatchNorm1d(joints.size, joints.grouping, joints.negated))
    plain = nn.BatchNorm1d(joints.size)
    plain.weight.data, plain.bias.data = layer.dense_weight().data, layer.dense_bias().data
    for training in (True, False):
        layer.train(training), plain.train(training)
        x = torch.randn(6, joints.size, *time) + 2
        mirrored = joints.mirror(x, 1)
        assert_near(copy.deepcopy(layer)(mirrored), joints.mirror(copy.deepcopy(layer)(x), 1))
        assert_near(layer(x), plain(torch.cat([x, mirrored]))[:6])
        assert_near(layer.running_var, plain.running_var)
    assert_all_learn(layer, layer.train()(x))


def test_dropout_and_activation(sides):
    joints, _ = sides
    dropout = ChiralDropout(joints.size, joints.grouping, p=0.25, dim=1)
    activation = ChiralActivation(joints.size, joints.grouping, joints.negated, dim=1)
    x = torch.randn(500, joints.size, 4)
    outputs = []
    for given in (x, joints.mirror(x, 1)):
        torch.manual_seed(0)
        outputs.append(activation(dropout(given)))
    assert_near(outputs[1], joints.mirror(outputs[0], 1))
    kept = dropout(torch.ones_like(x))
    assert kept.unique().tolist() == pytest.approx([0, 4 / 3])
    assert kept.mean().item() == pytest.approx(1, abs=0.06)
    assert torch.equal(dropout.eval()(x), x)


@pytest.mark.parametrize(("kind", "plain_kind"), [(ChiralLSTM, nn.LSTM), (ChiralGRU, nn.GRU)])
def test_recurrent_layers(sides, kind, plain_kind):
    source, target = sides
    layer = scrambled(build(kind, *sides, num_layers=2, batch_first=True))
    x, state = torch.randn(3, 5, source.size), torch.randn(2, 2, 3, target.size)

    def run(layer, x, state):
        output, last = layer(x, tuple(state) if kind is ChiralLSTM else state[0])
        return torch.cat([part.flatten(0, -2) for part in (output, *last)])

    result = run(layer, x, state)
    assert_near(run(layer, source.mirror(x), target.mirror(state)), target.mirror(result))
    plain = plain_kind(source.size, target.size, 2, batch_first=True)
    plain.load_state_dict(copy.deepcopy(layer).dense_weights())
    assert_near(result, run(plain, x, state))
    packed = pack_sequence([x[0], x[1, :2]])
    assert_near(layer(packed)[0].data, plain(packed)[0].data)
    assert_all_learn(layer, result)


def test_a_network_stays_equivariant_through_training_in_bfloat16():
    torch.manual_seed(0)
    network = nn.Sequential(
        ChiralLinear(6, 12), ChiralBatchNorm1d(12), ChiralActivation(12), ChiralLinear(12, 9)
    )
    optimiser, x = torch.optim.AdamW(network.parameters(), 0.05), torch.randn(16, 6) + 1
    losses = []
    with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
        for _ in range(20):
            optimiser.zero_grad()
            losses.append((network(x).float() - 1).square().mean())
            losses[-1].backward()
            optimiser.step()
        assert network(x).dtype == torch.bfloat16 and losses[-1] < losses[0] / 2
    assert_near(network.eval()(chiral_transform(x)), chiral_transform(network(x)))


def test_only_the_chiral_network_lifts_a_mirrored_pose_to_its_mirror_image(tmp_path):
    xyz, frames = np.random.default_rng(0).normal(0, 0.3, (120, 17, 3)), np.arange(120)
    np.savez(tmp_path / "poses.npz", xyz=xyz, sequence=frames, is_test=frames < 10)
    table, errors = lifting(tmp_path / "poses.npz", steps=2, seeds=1)
    assert [float(row[-1]) == 0 for row in table.rows[1:]] == [False, False, True]
    draw(errors, tmp_path / "figure.png")
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ChiralLinear(7, 6), "7 features do not divide among the 3 joints"),
        (lambda: ChiralLinear(6, 6, ([2, 1, 0], [1, 1, 1])), "as many left as right"),
        (lambda: ChiralLinear(6, 6, ([1, 1], [1, 1, 1])), "three counts"),
        (lambda: ChiralLinear(6, 6, [1, 1, 1]), "the input's and the output's"),
        (lambda: ChiralLinear(6, 6, neg_dim_out=3), "cannot negate 3 of a joint's 2"),
        (lambda: ChiralLinear(6, 6)(torch.zeros(2, 9)), r"6 features in dimension -1, not \(2, 9"),
        (lambda: ChiralDropout(6, p=2), "between 0 and 1"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
