from dataclasses import replace
from itertools import product

import pytest
import torch
from small_models import PRIORS, build, detected, given, triplets
from torch import nn

from sgg import InputError
from sgg.core.vocabulary import mirror_ids
from sgg.modeling.heads import RELATION_HEADS, Logits, imp, msdn, reldn
from sgg.modeling.heads.motifs import Context
from sgg.modeling.relation.frequency import FrequencyBias
from sgg.modeling.relation.ranking import Ranking


def proposed(name, count=4):
    """A head, and the graph that the stage hands it."""
    stage, graphs = build({"MODEL.RELATION.ALGORITHM": name}).eval(), []
    stage.head.register_forward_pre_hook(lambda _, inputs: graphs.extend(inputs))
    stage(detected(count))
    return stage.head, graphs[0]._replace(valid=torch.ones_like(graphs[0].valid))


@torch.no_grad()
def test_imp_equals_its_equations_edge_by_edge():
    head, graph = proposed("sg_imp")
    nodes, edges = head.node_gru(graph.objects[0]), head.edge_gru(graph.relations[0])
    for _ in range(imp.ITERATIONS):
        to_nodes, to_edges = torch.zeros_like(nodes), torch.zeros_like(edges)
        for (k, pair), end in product(enumerate(graph.pairs[0]), (0, 1)):
            inward, outward = head.gates[end](torch.cat([nodes[pair[end]], edges[k]])).sigmoid()
            to_edges[k] += inward * nodes[pair[end]]
            to_nodes[pair[end]] += outward * edges[k]
        nodes, edges = head.node_gru(to_nodes, nodes), head.edge_gru(to_edges, edges)
    torch.testing.assert_close(head(graph), head.classify(graph, nodes[None], edges[None]))


@torch.no_grad()
def test_msdn_equals_its_equations_edge_by_edge():
    head, graph = proposed("sg_msdn")
    objects, phrases = graph.objects[0], graph.relations[0]
    for _ in range(msdn.ITERATIONS):
        to_objects, to_phrases = (x.new_zeros(len(x), 2, x.shape[1]) for x in (objects, phrases))
        for (k, pair), end in product(enumerate(graph.pairs[0]), (0, 1)):
            gates = head.gates[end](torch.cat([objects[pair[end]], phrases[k]])).sigmoid()
            inward, outward = gates.view(2, -1).mean(dim=1)
            to_phrases[k, end] = inward * objects[pair[end]]
            to_objects[pair[end], end] += outward * phrases[k] / 3  # its three other objects
        objects = objects + head.refine_objects(to_objects.flatten(1).relu())
        phrases = phrases + head.refine_phrases(to_phrases.flatten(1).relu())
    expected = head.classify(graph, objects.relu()[None], phrases.relu()[None])
    torch.testing.assert_close(head(graph), expected)


def test_reldns_contrastive_losses_on_a_worked_example():
    head, graph = proposed("sg_reldn")
    # Pair 0 is related. Its rivals share its subject: one is of its object's class, one is not.
    graph = graph._replace(
        pairs=torch.tensor([[[0, 1], [0, 2], [0, 3], [2, 3]]]),
        valid=torch.ones(1, 4, dtype=torch.bool),
        labels=torch.tensor([[0, 1, 1, 2]]),
    )
    chances = torch.tensor([[[0.5, 0, 0, 0.5], [0, 0.4, 0, 0.6], [0.6, 0, 0, 0.4], [1, 0, 0, 0]]])
    answers = torch.eye(4)[None, [0, 3, 3, 3]]
    (loss,) = head.losses(graph, Logits(None, chances.log()), answers).values()
    hardest, of_its_class = reldn.MARGIN + 0.1, reldn.MARGIN - 0.1
    assert loss[0].tolist() == pytest.approx([1.1 * hardest + 0.5 * of_its_class, 0, 0, 0])


@torch.no_grad()
def test_motifs_context_is_torchs_bidirectional_lstm():
    torch.manual_seed(0)
    context, oracle, rows = Context(3), nn.LSTM(3, 3, bidirectional=True), torch.randn(1, 6, 3)
    backward = {f"{name}_reverse": x for name, x in context.backward.state_dict().items()}
    oracle.load_state_dict(context.onward.state_dict() | backward)
    expected = rows[0, :4] + oracle(rows[0, :4])[0].view(4, 2, 3).sum(dim=1)
    torch.testing.assert_close(context(rows, torch.tensor([[4]]))[0, :4], expected)


@pytest.mark.parametrize("name", RELATION_HEADS)
@pytest.mark.parametrize("nodes", [given(7), detected(20)], ids=["given", "detected"])
@torch.no_grad()
def test_a_mirror_swaps_left_and_right_and_changes_nothing_else(name, nodes):
    settings = {
        "MODEL.RELATION.ALGORITHM": name,
        "MODEL.RELATION.CHIRAL": True,
        "MODEL.RELATION.USE_PIXELS": False,
        "TEST.LOGIT_ADJUSTMENT": 0.5,
        "TEST.TRIPLETS_PER_IMAGE": 1000,
    }
    stage = build(settings, replace(PRIORS, mirrored=[2, 1, 0])).eval()
    flipped = nodes.boxes[..., [2, 1, 0, 3]] * torch.tensor([-1, 1, -1, 1])
    mirrored = stage(replace(nodes, boxes=flipped + torch.tensor([100, 0, 100, 0])))
    plain = stage(nodes)
    swapped = {(s, o, 2 - p): score for (s, o, p), score in triplets(plain).items()}
    assert triplets(mirrored) == pytest.approx(swapped, rel=1e-4)
    assert triplets(mirrored) != pytest.approx(triplets(plain), rel=1e-2)
    torch.testing.assert_close(mirrored.scores, plain.scores)


def test_mirrored_predicates_can_be_stated():
    names = ("left of", "port of", "right of", "starboard of", "on")
    assert mirror_ids(names).tolist() == [2, 1, 0, 3, 4]
    assert mirror_ids(names, ["Port of", "starboard of"]).tolist() == [2, 3, 0, 1, 4]
    with pytest.raises(InputError, match="'port off'.*did you mean"):
        mirror_ids(names, ["port off", "on"])


@pytest.mark.parametrize(("cap", "second"), [(1, 0.4 * 2 / 3), (0.225, 0.4 * 3 / 4)])
def test_logit_adjustment_reorders_predicates_and_keeps_the_best_score(cap, second):
    logits = Logits(torch.zeros(1, 2, 4), torch.tensor([[[0.4, 0.2, 0.4]]]).log())
    ranking = Ranking(torch.tensor([0.9, 0.1]), logit_adjustment=0.5, prior_cap=cap)
    relations, scores = ranking(given(2), torch.tensor([[[0, 1]]]), torch.tensor([[True]]), logits)[
        3:5
    ]
    assert relations[0, :2, 2].tolist() == ([1, 0] if cap == 1 else [0, 1])  # gains of 3 and 1.5
    assert scores[0, :2].tolist() == pytest.approx([0.4, second])


def test_the_frequency_stage_scores_by_the_table_and_the_objects_alone():
    stage, nodes = build({"MODEL.RELATION.FREQUENCY_ONLY": True}), detected(4)
    (labels,), (scores,) = nodes.best_labels()
    table = FrequencyBias(PRIORS)
    expected = {
        (s, o, p): float(
            scores[s] * scores[o] * table(labels[None], torch.tensor([[[s, o]]]))[0, 0, p].exp()
        )
        for s, o, p in product(range(4), range(4), range(3))
        if s != o
    }
    assert triplets(stage(nodes)) == pytest.approx(expected, rel=1e-5)
    assert not list(stage.parameters())
