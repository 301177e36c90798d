import pytest
import torch
from small_models import build, detected, objective, sample, triplets
from torch.nn import functional as F

from sgg import InputError
from sgg.modeling.heads import RELATION_HEADS

TDE = {"MODEL.RELATION.TDE": True}


def test_reweighting_is_torchs_weighted_cross_entropy():
    settings = {"MODEL.CRITERION.NAME": "reweighted", "MODEL.CRITERION.REWEIGHTING_POWER": 1}
    logits, answers = torch.randn(1, 5, 4), torch.rand(1, 5, 4).softmax(dim=-1)
    # The counts are 1, 9 and 3, plus one each. Every predicate then weighs a third in all.
    weights = torch.tensor([16 / 2 / 3, 16 / 10 / 3, 16 / 4 / 3, 1])
    expected = F.cross_entropy(logits.mT, answers.mT, weights, reduction="none")
    torch.testing.assert_close(
        objective(settings).criterion.predicate_loss(logits, answers), expected
    )


@torch.no_grad()
def test_tde_records_the_means_of_real_rows_and_changes_no_loss():
    batch, graphs = [sample(detected(n), [[0, 1, 2]]) for n in (2, 4)], []
    plain, losses = objective()(batch), objective(TDE)
    losses.model.head.register_forward_pre_hook(lambda _, inputs: graphs.extend(inputs))
    assert losses(batch) == plain
    (graph,), tde = graphs, losses.model.tde
    for _ in range(500):
        tde(lambda graph: None, graph)
    torch.testing.assert_close(
        tde.objects, graph.objects[graph.areas >= 0].mean(0), atol=1e-3, rtol=0
    )
    torch.testing.assert_close(
        tde.relations, graph.relations[graph.valid].mean(0), atol=1e-3, rtol=0
    )


@torch.no_grad()
def test_tde_leaves_only_what_a_pairs_own_features_add():
    model, graphs = build(TDE | {"MODEL.RELATION.ALGORITHM": "sg_baseline"}).eval(), []
    model.tde.relations.normal_()
    model.head.register_forward_pre_hook(lambda _, inputs: graphs.extend(inputs))
    model(detected(4))
    graph, layer = graphs[0], model.head.predicate_classifier
    effect = ((graph.relations - model.tde.relations) @ layer.weight.T)[..., :-1]
    related = 1 - model.head(graph).predicates.softmax(dim=-1)[..., -1:]
    found = model.tde(model.head, graph).predicates.softmax(dim=-1)[..., :-1]
    torch.testing.assert_close(found, effect.softmax(dim=-1) * related)


@pytest.mark.parametrize("name", RELATION_HEADS)
@torch.no_grad()
def test_tde_works_under_every_head_and_a_weight_of_0_turns_it_off(name):
    def scores(settings):
        return triplets(build({"MODEL.RELATION.ALGORITHM": name} | settings).eval()(detected(4)))

    assert scores(TDE | {"TEST.TDE_WEIGHT": 0}) == scores({}) != pytest.approx(scores(TDE))


def test_a_model_that_recorded_no_means_refuses_tde():
    with pytest.raises(InputError, match="trained with MODEL.RELATION.TDE True"):
        build({"TEST.TDE_WEIGHT": 0.5})
