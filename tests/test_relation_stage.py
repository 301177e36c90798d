from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from helpers import NAMES, ROOT, random_boxes
from torch.nn import functional as F

from sgg.modeling.agcn import Attention, Messages, connect
from sgg.modeling.encoder import pool_boxes
from sgg.modeling.frequency import SMOOTHING, FrequencyBias
from sgg.modeling.heads import RELATION_HEADS
from sgg.modeling.nodes import Example, Nodes, Truth
from sgg.modeling.noise import NodeNoise
from sgg.modeling.ranking import best_triplets
from sgg.modeling.relation_stage import RelationStage
from sgg.modeling.repn import RePN
from sgg.modeling.targets import Targets
from sgg.pipeline.config import scene_graph_config

COUNTS = torch.tensor([[0, 2, 1, 9], [0, 2, 0, 1], [1, 1, 2, 3]])
VARIANTS = [
    {},
    {"MODEL.AGCN.ATTENTION": False},
    {"MODEL.AGCN.FEATURE_LAYERS": 0},
    {"MODEL.AGCN.FEATURE_LAYERS": 0, "MODEL.AGCN.SCORE_LAYERS": 0},
    {"MODEL.REPN.GEOMETRY": False, "MODEL.REPN.NMS_OVERLAP": "paper"},
    {"MODEL.RELATION.FREQUENCY_BIAS": False, "MODEL.RELATION.USE_PIXELS": False},
    {"MODEL.RELATION.CHIRAL": True, "MODEL.RELATION.MIRRORED": "(on, under)"},
    *(
        {"MODEL.RELATION.ALGORITHM": name, "MODEL.REPN.ENABLED": repn}
        for name, repn in product(RELATION_HEADS, (True, False))
    ),
]


def build(settings=None, pixel_dims=(8, 4), scrambled=True):
    torch.manual_seed(0)
    cfg = scene_graph_config(ROOT / "configs/demo.yaml", list((settings or {}).items()))
    stage = RelationStage.from_config(cfg, NAMES, COUNTS, *pixel_dims)
    for parameter in stage.parameters() if scrambled else ():
        parameter.data += 0.05 * torch.randn_like(parameter)  # some layers start at zero
    return stage


def given(count, seed=0):
    random = np.random.default_rng(seed)
    boxes = torch.tensor(random_boxes(random, count), dtype=torch.float32)
    return Nodes.from_labels(boxes, torch.tensor(random.integers(3, size=count)), (100, 100), 3)


def detected(count, seed=0):
    torch.manual_seed(seed)
    return replace(
        given(count, seed),
        probabilities=torch.randn(1, count, 4).softmax(-1),
        candidates=torch.ones(1, count, 3, dtype=torch.bool),
        features=torch.randn(1, count, 8),
        context=torch.randn(1, 4, 6, 6),
        labelled=torch.tensor([False]),
    )


def truth_of(nodes, relations):
    rows = torch.tensor(relations, dtype=torch.int64).reshape(1, -1, 3)
    return Truth(nodes.boxes, nodes.best_labels()[0], rows)


def triplets(prediction, image=0):
    rows = zip(
        prediction.relations[image].tolist(),
        prediction.relation_scores[image].tolist(),
        strict=True,
    )
    return {tuple(triplet): score for triplet, score in rows if score >= 0}


@pytest.mark.parametrize("settings", VARIANTS)
@torch.no_grad()
def test_padding_to_a_batch_changes_no_result(settings):
    stage, images = build(settings).eval(), [detected(n, seed=n) for n in (0, 1, 2, 5, 14)]
    together = stage.predict(Nodes.join(images))
    for index, nodes in enumerate(images):
        alone, count = stage.predict(Nodes.join([nodes])), nodes.valid.sum()
        assert triplets(together, index) == pytest.approx(triplets(alone), rel=1e-4)
        assert torch.allclose(together.scores[index, :count], alone.scores[0, :count], atol=1e-6)
        assert bool(triplets(alone)) == (count >= 2)


@torch.no_grad()
def test_the_order_of_the_objects_does_not_matter():
    stage, nodes, order = build().eval(), detected(5), [3, 0, 4, 1, 2]
    per_object = ("boxes", "probabilities", "features")
    shuffled = replace(nodes, **{name: getattr(nodes, name)[:, order] for name in per_object})
    found = {
        (order[s], order[o], p): x for (s, o, p), x in triplets(stage.predict(shuffled)).items()
    }
    assert found == pytest.approx(triplets(stage.predict(nodes)), rel=1e-4)


@pytest.mark.parametrize("settings", VARIANTS)
def test_every_parameter_learns_and_empty_images_give_no_nan(settings):
    stage, full = build(settings), detected(6)
    empties = [
        Example(detected(n), truth_of(detected(m), [])) for n, m in product((0, 1, 3), (0, 2))
    ]
    for example in empties:
        assert all(loss.isfinite() for loss in stage([example]).values())
    sum(stage([*empties, Example(full, truth_of(full, [[0, 1, 2]]))]).values()).backward()
    for name, parameter in stage.named_parameters():
        assert parameter.grad.isfinite().all() and parameter.grad.any(), name


@pytest.mark.parametrize("sigma", [0, 0.3])
@torch.no_grad()
def test_the_head_cannot_undo_soft_nms(sigma):
    stage, nodes = build({"MODEL.ROI_HEADS.SOFT_NMS_TEST": sigma}).eval(), detected(20)
    assert (stage.predict(nodes).scores > nodes.best_labels()[1]).any() == (sigma == 0)


def test_it_learns_left_and_right_from_boxes_alone():
    def example(seed):
        nodes = given(3, seed)
        centres = nodes.boxes[0, :, 0] + nodes.boxes[0, :, 2]
        pairs = [(s, o) for s in range(3) for o in range(3) if s != o]
        return Example(nodes, truth_of(nodes, [[s, o, centres[s] < centres[o]] for s, o in pairs]))

    stage = build(pixel_dims=(0, 0), scrambled=False)
    optimizer = torch.optim.Adam(stage.parameters(), 0.003)
    for step in range(50):
        optimizer.zero_grad()
        sum(stage([example(4 * step + i) for i in range(4)]).values()).backward()
        optimizer.step()
    hits = 0
    for nodes, truth in map(example, range(1000, 1020)):
        best = list(triplets(stage.eval().predict(nodes)))[:6]
        hits += len(set(best) & set(map(tuple, truth.relations[0].tolist())))
    assert hits >= 0.9 * 120


@torch.no_grad()
def test_the_dense_agcn_equals_the_papers_formula_edge_by_edge():
    torch.manual_seed(0)
    dim, hidden, pairs = 5, 3, [(0, 1), (0, 2), (2, 1)]
    attention, messages = Attention(dim, hidden), Messages(dim, dim)
    for parameter in messages.parameters():
        parameter.normal_()
    objects, relations, pair_tensor = (
        torch.randn(4, dim),
        torch.randn(3, dim),
        torch.tensor([pairs]),
    )
    edges = connect(pair_tensor, torch.ones(1, 3, dtype=torch.bool), given(4).possible_pairs())
    alpha = attention(objects[None], relations[None], pair_tensor, edges)
    to_objects, to_relations = messages(objects[None], relations[None], alpha)

    def terms(layer, z):
        return layer(z).split(hidden)

    def logit(kind, node, relation):
        both = (
            terms(attention.object_terms, node)[kind]
            + terms(attention.relation_terms, relation)[kind]
        )
        return attention.w_h[kind] @ both.relu()

    def attended(logits, values):
        return torch.stack(logits).softmax(0) @ torch.stack(values) if values else 0

    w_subject, w_object, w_neighbour = messages.into_objects.weight.split(dim, dim=1)
    for i, z in enumerate(objects):
        others = [other for j, other in enumerate(objects) if j != i]
        receiver = terms(attention.object_terms, z)[4]
        logits = [
            attention.w_h[4] @ (receiver + terms(attention.object_terms, o)[5]).relu()
            for o in others
        ]
        expected = attended(logits, [w_neighbour @ other for other in others])
        for end, weight in enumerate((w_subject, w_object)):
            own = [r for r, pair in zip(relations, pairs, strict=True) if pair[end] == i]
            expected += attended([logit(2 * end, z, r) for r in own], [weight @ r for r in own])
        assert torch.allclose(to_objects[0, i], expected, atol=1e-5)
    weights = messages.from_ends.weight.split(dim)
    for k, pair in enumerate(pairs):
        logits = [logit(2 * end + 1, objects[pair[end]], relations[k]) for end in (0, 1)]
        expected = attended(logits, [weights[end] @ objects[pair[end]] for end in (0, 1)])
        assert torch.allclose(to_relations[0, k], expected, atol=1e-5)


def test_pair_nms_spares_the_shoe_unless_it_is_the_papers():
    man, twin, hat, shoe = [0, 0, 50, 100], [0, 0, 50, 95], [20, 0, 30, 10], [20, 90, 30, 100]
    boxes, labels = torch.tensor([[man, twin, hat, shoe]]).float(), torch.tensor([[0, 0, 1, 2]])
    pairs = torch.tensor([[[0, 2], [0, 3], [1, 2], [2, 0]]])
    ours, papers = (RePN(4, nms_overlap=kind) for kind in ("ends", "paper"))
    assert ours.suppressed(pairs, boxes, labels).tolist() == [[False, False, True, False]]
    assert papers.suppressed(pairs, boxes, labels).tolist() == [[False, True, True, False]]


def test_a_pair_is_positive_only_if_both_boxes_match():
    cat, mat, far = [0.0, 0, 10, 10], [20.0, 20, 40, 40], [0.0, 0, 30, 30]
    truth = Truth(
        torch.tensor([[cat, mat]]), torch.tensor([[0, 2]]), torch.tensor([[[0, 1, 1], [0, 1, 0]]])
    )
    targets = Targets(replace(detected(3), boxes=torch.tensor([[mat, far, cat]])), truth)
    assert targets.labels.tolist() == [[2, 3, 0]]
    assert targets.related()[0].nonzero().tolist() == [[2, 0]]
    answers = targets.predicates(torch.tensor([[[2, 0], [1, 0]]]), 3)
    assert answers.tolist() == [[[0.5, 0.5, 0, 0], [0, 0, 0, 1]]]


def test_only_the_surest_detection_of_an_object_is_positive_but_every_given_box_is():
    cat, near_cat, mat = [0.0, 0, 10, 10], [0.0, 0, 10, 12], [20.0, 20, 40, 40]
    boxes, labels = torch.tensor([[cat, near_cat, mat]]), torch.tensor([[0, 0, 2]])
    sureness = torch.tensor([[[0.3, 0, 0, 0.7], [0.9, 0, 0, 0.1], [0, 0, 0.5, 0.5]]])
    truth = Truth(boxes[:, ::2], labels[:, ::2], torch.tensor([[[0, 1, 0]]]))
    targets = Targets(replace(detected(3), boxes=boxes, probabilities=sureness), truth)
    assert targets.labels.tolist() == [[3, 0, 2]]
    assert targets.related()[0].nonzero().tolist() == [[1, 2]]

    truth = Truth(boxes, labels, torch.tensor([[[0, 2, 0]]]))
    targets = Targets(Nodes.from_labels(boxes[0], labels[0], (50, 50), 3), truth)
    assert targets.related()[0].nonzero().tolist() == [[0, 2], [1, 2]]


def test_node_dropout_leaves_out_whole_objects():
    nodes = detected(1000)
    thinned = NodeNoise(dropout=0.2).thinned(nodes)
    rows = torch.isin(nodes.features[0].sum(1), thinned.features[0].sum(1))
    assert 750 < rows.sum() < 850 and thinned.context is nodes.context
    assert torch.equal(thinned.boxes, nodes.boxes[:, rows])
    assert torch.equal(thinned.probabilities, nodes.probabilities[:, rows])


def test_jitter_moves_each_side_by_a_share_of_the_box():
    nodes = detected(300)
    moves = NodeNoise(jitter=0.1).jittered(nodes).boxes - nodes.boxes
    shares = moves.unflatten(-1, (2, 2)) / (nodes.boxes[..., 2:] - nodes.boxes[..., :2])[:, :, None]
    assert (shares.min().item(), shares.max().item()) == pytest.approx((-0.1, 0.1), abs=0.002)


@pytest.mark.parametrize(
    ("key", "share"),
    [
        ("MODEL.RELATION.NODE_DROPOUT", 0.99),
        ("MODEL.RELATION.PIXEL_DROPOUT", 0.99),
        ("INPUT.BOX_JITTER", 0.3),
    ],
)
def test_noise_changes_the_loss_but_no_prediction(key, share):
    quiet, noisy = (build({"MODEL.RELATION.DROPOUT": 0.0, key: value}) for value in (0.0, share))
    nodes = detected(6)
    batch = [Example(nodes, truth_of(nodes, [[0, 1, 2]]))]
    loss = sum(noisy(batch).values())
    loss.backward()
    assert loss != sum(quiet(batch).values())
    assert all(parameter.grad.isfinite().all() for parameter in noisy.parameters())
    assert triplets(noisy.eval().predict(nodes)) == triplets(quiet.eval().predict(nodes))


def test_the_frequency_bias_is_the_smoothed_table():
    bias = FrequencyBias(COUNTS, 3, 3)(torch.tensor([[0, 2, 1]]), torch.tensor([[2, 2, -1]]))[0]
    overall = torch.tensor([2, 10, 4]) / 16
    seen = (torch.tensor([1, 9, 0]) + SMOOTHING * overall) / (10 + SMOOTHING)
    assert torch.allclose(bias[:, :3].exp(), torch.stack([seen, overall, overall]))


def test_the_bias_leaves_out_a_training_images_own_relations_and_can_be_half_trusted():
    ends = torch.tensor([[0, 1]]), torch.tensor([[2, 1]])
    own = Truth(None, torch.tensor([[2, 0]]), torch.tensor([[[1, 0, 1], [1, 0, 1], [-1, -1, -1]]]))
    overall = torch.tensor([2, 10, 4]) / 16
    counts = torch.tensor([[1, 7, 0], [0, 0, 3]]) + SMOOTHING * overall
    expected = (counts / counts.sum(dim=1, keepdim=True) * overall).sqrt()
    assert torch.allclose(FrequencyBias(COUNTS, 3, 3, 0.5)(*ends, own)[0, :, :3].exp(), expected)


def test_union_pooling_is_the_mean_of_the_crop():
    feature_map = torch.randn(1, 3, 8, 8)
    pooled = pool_boxes(feature_map, torch.tensor([[[0.25, 0, 0.75, 0.75]]]), 2)
    expected = F.adaptive_avg_pool2d(feature_map[0, :, 0:6, 2:6], 2).permute(1, 2, 0)
    assert torch.allclose(pooled.flatten(), expected.flatten(), atol=1e-6)


def test_the_best_triplets_of_both_kinds_are_listed_once():
    torch.manual_seed(0)
    scores = torch.rand(1, 8, 4) * torch.logspace(0, -3, 8)[:, None]
    relations, listed = best_triplets(scores, torch.arange(8).view(1, 8, 1).expand(1, 8, 2), 5)
    everything = sorted(product(range(8), range(4)), key=lambda at: -scores[0][at])
    constrained = [(k, p) for k, p in everything if p == scores[0, k].argmax()]
    expected = [at for at in everything if at in everything[:5] + constrained[:5]]
    assert [(k, p) for k, _, p in relations[listed >= 0].tolist()] == expected
    assert len(expected) > 5
