from dataclasses import replace
from itertools import product

import pytest
import torch
from small_models import PRIORS, build, detected, given, labelled, objective, sample, triplets
from torch.nn import functional as F

from sgg import InputError
from sgg.data.augmentation import drop_nodes, jitter_boxes
from sgg.modeling import AGCN, CRITERIA, Batch, Criterion, Nodes, RePN
from sgg.modeling.criterion import Targets
from sgg.modeling.features.encoder import pool_boxes
from sgg.modeling.heads import RELATION_HEADS
from sgg.modeling.relation.agcn import Attention, Messages, connect
from sgg.modeling.relation.frequency import SMOOTHING, FrequencyBias
from sgg.modeling.relation.ranking import best_triplets

VARIANTS = [
    {},
    {"MODEL.AGCN.ATTENTION": False},
    {"MODEL.AGCN.FEATURE_LAYERS": 0},
    {"MODEL.AGCN.FEATURE_LAYERS": 0, "MODEL.AGCN.SCORE_LAYERS": 0},
    {"MODEL.REPN.GEOMETRY": False, "MODEL.REPN.NMS_OVERLAP": "paper"},
    {"MODEL.RELATION.FREQUENCY_BIAS": False, "MODEL.RELATION.USE_PIXELS": False},
    {"MODEL.RELATION.CHIRAL": True},
    {"MODEL.RELATION.TDE": True, "MODEL.CRITERION.NAME": "reweighted"},
    *(
        {"MODEL.RELATION.ALGORITHM": name, "MODEL.REPN.ENABLED": repn}
        for name, repn in product(RELATION_HEADS, (True, False))
    ),
]


@pytest.mark.parametrize("settings", VARIANTS)
@torch.no_grad()
def test_padding_to_a_batch_changes_no_result(settings):
    stage, images = build(settings).eval(), [detected(n, seed=n) for n in (0, 1, 2, 5, 14)]
    together = stage(Nodes.join(images))
    for index, nodes in enumerate(images):
        alone, count = stage(Nodes.join([nodes])), nodes.valid.sum()
        assert triplets(together, index) == pytest.approx(triplets(alone), rel=1e-4)
        assert torch.allclose(together.scores[index, :count], alone.scores[0, :count], atol=1e-6)
        assert bool(triplets(alone)) == (count >= 2)


@torch.no_grad()
def test_the_order_of_the_objects_does_not_matter():
    stage, nodes, order = build().eval(), detected(5), [3, 0, 4, 1, 2]
    per_object = ("boxes", "probabilities", "features")
    shuffled = replace(nodes, **{name: getattr(nodes, name)[:, order] for name in per_object})
    found = {(order[s], order[o], p): x for (s, o, p), x in triplets(stage(shuffled)).items()}
    assert found == pytest.approx(triplets(stage(nodes)), rel=1e-4)


@pytest.mark.parametrize("settings", VARIANTS)
def test_every_parameter_learns_and_empty_images_give_no_nan(settings):
    losses, full = objective(settings), detected(6)
    empties = [sample(detected(m), [], detected(n)) for n, m in product((0, 1, 3), (0, 2))]
    for empty in empties:
        assert all(loss.isfinite() for loss in losses([empty]).values())
    sum(losses([*empties, sample(full, [[0, 1, 2]])]).values()).backward()
    for name, parameter in losses.named_parameters():
        assert parameter.grad.isfinite().all() and parameter.grad.any(), name


@pytest.mark.parametrize("settings", VARIANTS)
def test_no_step_of_the_relation_stage_reads_a_tensor_on_the_host(settings):
    """Tensors on the meta device have shapes but no values, so reading one fails."""
    noise = {f"MODEL.RELATION.{kind}_DROPOUT": 0.3 for kind in ("NODE", "PIXEL")}
    losses, nodes = objective(settings | noise).to("meta"), detected(6)
    assert losses([sample(nodes, [[0, 1, 2]])] * 2)["loss_predicate"].is_meta
    assert losses.model.eval()(nodes.to("meta")).relations.shape[::2] == (1, 3)


def test_repn_and_the_agcn_work_on_their_own():
    relatedness = RePN(10)(torch.rand(2, 5, 10))
    pairs = torch.tensor([[[0, 1], [3, 2]]] * 2)
    objects, relations, alphas = AGCN(16)(torch.rand(2, 5, 16), torch.rand(2, 2, 16), pairs)
    assert (relatedness.shape, objects.shape, relations.shape) == (
        (2, 5, 5),
        (2, 5, 16),
        (2, 2, 16),
    )
    torch.testing.assert_close(alphas[1].object_from_object.sum(dim=2), torch.ones(2, 5))


def test_a_dense_image_trains_on_unrelated_pairs_too_and_its_loss_stays_fair():
    nodes = labelled([[9 * row, 0, 9 * row + 8, 8] for row in range(25)], [0] * 25)
    dense = sample(nodes, [[s, o, 0] for s in range(25) for o in range(s)])
    targets = Targets(nodes, Batch.of([dense]))
    pairs, valid = Criterion(weight_dict={}).sample_pairs(targets, None, nodes)
    assert valid.all() and (pairs[..., 0] > pairs[..., 1]).sum() == 128 == pairs.shape[1] / 2

    losses = objective({"MODEL.RELATION.USE_PIXELS": False, "MODEL.REPN.TOP_K": 256})
    losses.criterion.predicate_loss = lambda logits, answers: answers[..., 0]
    assert losses([dense])["loss_predicate"].item() == pytest.approx(300 / 308)


def test_losses_are_weighted_and_a_heads_own_replaces_its_namesake():
    batch, weight = [sample(detected(6), [[0, 1, 2]])], {"MODEL.CRITERION.REPN_LOSS_WEIGHT": 3}
    plain, weighted = objective()(batch), (own := objective(weight))(batch)
    assert weighted["loss_repn"].item() == pytest.approx(3 * plain["loss_repn"].item())
    assert weighted["loss_predicate"] == plain["loss_predicate"] > 0
    own.model.head.losses = lambda graph, *_: {"loss_predicate": graph.valid * 0.0}
    assert own(batch)["loss_predicate"] == 0
    own.model.head.losses = lambda *_: {"loss_norm": torch.tensor(0.25)}
    assert own(batch)["loss_norm"] == 0.25


def test_a_criterion_whose_weights_would_never_learn_is_refused(monkeypatch):
    class Learning(Criterion):
        def __init__(self, **arguments):
            super().__init__(**arguments)
            self.temperature = torch.nn.Parameter(torch.ones(()))

    monkeypatch.setitem(CRITERIA, "learning", Learning)
    with pytest.raises(InputError, match="move them into a relation head"):
        objective({"MODEL.CRITERION.NAME": "learning"})


def test_a_crowded_image_pads_no_other_and_changes_no_mean():
    losses, widths = objective({"MODEL.REPN.TOP_K": 4}), []
    losses.model.repn.register_forward_hook(lambda *call: widths.append(call[2].shape[:2]))
    batch = [sample(detected(count), [[0, 1, 2]]) for count in (3, 4, 200, 5)]
    together = losses(batch)["loss_repn"]
    assert widths == [(2, 4), (1, 200), (1, 5)]
    torch.testing.assert_close(together, sum(losses([one])["loss_repn"] for one in batch) / 4)


@pytest.mark.parametrize("sigma", [0, 0.3])
@torch.no_grad()
def test_the_head_cannot_undo_soft_nms(sigma):
    stage, nodes = build({"MODEL.ROI_HEADS.SOFT_NMS_TEST": sigma}).eval(), detected(20)
    assert (stage(nodes).scores > nodes.best_labels()[1]).any() == (sigma == 0)


def test_it_learns_left_and_right_from_boxes_alone():
    def example(seed):
        nodes = given(3, seed)
        centres = nodes.boxes[0, :, 0] + nodes.boxes[0, :, 2]
        pairs = [(s, o) for s in range(3) for o in range(3) if s != o]
        return sample(nodes, [[s, o, int(centres[s] < centres[o])] for s, o in pairs])

    stage = objective({"MODEL.RELATION.USE_PIXELS": False}, scrambled=False)
    optimizer = torch.optim.Adam(stage.parameters(), 0.003)
    for step in range(50):
        optimizer.zero_grad()
        sum(stage([example(4 * step + i) for i in range(4)]).values()).backward()
        optimizer.step()
    hits = 0
    for truth in map(example, range(1000, 1020)):
        best = list(triplets(stage.model.eval()(truth.nodes["sgdet"])))[:6]
        hits += len(set(best) & set(map(tuple, truth.relations.tolist())))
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
    truth = Batch.of([sample(labelled([cat, mat], [0, 2]), [[0, 1, 1], [0, 1, 0]])])
    targets = Targets(replace(detected(3), boxes=torch.tensor([[mat, far, cat]])), truth)
    assert targets.labels.tolist() == [[2, 3, 0]]
    assert targets.related[0].nonzero().tolist() == [[2, 0]]
    answers = targets.predicates(torch.tensor([[[2, 0], [1, 0]]]), 3)
    assert answers.tolist() == [[[0.5, 0.5, 0, 0], [0, 0, 0, 1]]]


def test_only_the_surest_detection_of_an_object_is_positive_but_every_given_box_is():
    cat, near_cat, mat = [0.0, 0, 10, 10], [0.0, 0, 10, 12], [20.0, 20, 40, 40]
    boxes, labels = torch.tensor([[cat, near_cat, mat]]), torch.tensor([[0, 0, 2]])
    sureness = torch.tensor([[[0.3, 0, 0, 0.7], [0.9, 0, 0, 0.1], [0, 0, 0.5, 0.5]]])
    truth = Batch.of([sample(labelled(boxes[0, ::2], labels[0, ::2]), [[0, 1, 0]])])
    targets = Targets(replace(detected(3), boxes=boxes, probabilities=sureness), truth)
    assert targets.labels.tolist() == [[3, 0, 2]]
    assert targets.related[0].nonzero().tolist() == [[1, 2]]

    true = labelled(boxes[0], labels[0])
    targets = Targets(true, Batch.of([sample(true, [[0, 2, 0]])]))
    assert targets.related[0].nonzero().tolist() == [[0, 2], [1, 2]]


def test_node_dropout_leaves_out_whole_objects():
    nodes = Nodes.join([detected(10), *[detected(3, seed=1)] * 500])
    thinned = drop_nodes(nodes, 0.2)
    assert thinned.valid[0].sum() == 8 and thinned.context is nodes.context
    assert thinned.valid[1:].sum() / 1500 == pytest.approx(0.8, abs=0.03)
    rows = (thinned.features[0, :, None] == nodes.features[0]).all(dim=2).nonzero()[:, 1]
    assert torch.equal(thinned.boxes[0], nodes.boxes[0, rows])
    assert torch.equal(thinned.probabilities[0], nodes.probabilities[0, rows])


def test_jitter_moves_each_side_by_a_share_of_the_box():
    nodes = detected(300)
    moves = jitter_boxes(nodes, 0.1).boxes - nodes.boxes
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
    quiet, noisy = (
        objective({"MODEL.RELATION.DROPOUT": 0.0, key: value}) for value in (0.0, share)
    )
    nodes = detected(6)
    batch = [sample(nodes, [[0, 1, 2]])]
    loss = sum(noisy(batch).values())
    loss.backward()
    assert loss != sum(quiet(batch).values())
    assert all(parameter.grad.isfinite().all() for parameter in noisy.parameters())
    assert triplets(noisy.model.eval()(nodes)) == triplets(quiet.model.eval()(nodes))


def test_the_frequency_bias_is_the_smoothed_table():
    bias = FrequencyBias(PRIORS)(
        torch.tensor([[0, 2, -1]]), torch.tensor([[[0, 1], [1, 1], [0, 2]]])
    )[0]
    overall = torch.tensor([2, 10, 4]) / 16
    seen = (torch.tensor([1, 9, 0]) + SMOOTHING * overall) / (10 + SMOOTHING)
    assert torch.allclose(bias[:, :3].exp(), torch.stack([seen, overall, overall]))


def test_the_bias_leaves_out_a_training_images_own_relations_and_can_be_half_trusted():
    ends = torch.tensor([[0, 1, 2]]), torch.tensor([[[0, 2], [1, 1]]])
    own = torch.tensor([[[0, 2, 1], [0, 2, 1], [-1, -1, -1]]])
    overall = torch.tensor([2, 10, 4]) / 16
    counts = torch.tensor([[1, 7, 0], [0, 0, 3]]) + SMOOTHING * overall
    expected = (counts / counts.sum(dim=1, keepdim=True) * overall).sqrt()
    assert torch.allclose(FrequencyBias(PRIORS, 0.5)(*ends, own)[0, :, :3].exp(), expected)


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
