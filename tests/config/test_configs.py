import re

import pytest
import torch
from detectron2.utils.events import EventStorage
from helpers import ROOT, refused
from small_models import SMALL

from sgg import read_graphs
from sgg.config import flatten, load_config
from sgg.config.keys import DEFAULTS
from sgg.config.loading import detectron2_defaults
from sgg.data.sampler import Draw
from sgg.data.training_samples import TrainingSamples
from sgg.engine.loop import build_optimizer
from sgg.engine.objective import Objective
from sgg.engine.stages import stage_config
from sgg.modeling import Batch, Priors, build_model

CONFIGS = [
    (path.name, {})
    for path in sorted(ROOT.glob("configs/*.yaml"))
    if not path.name.startswith(("base", "correspondence", "default", "sgg_boxes", "sgg_open"))
    and "owlvit" not in path.read_text()  # those have tests of their own, on a tiny detector
]
OTHER_DETECTORS = [
    ("sgg_res101_joint.yaml", {"MODEL.RESNETS.DEPTH": 50, "MODEL.MASK_ON": True}),
    (
        "sgg_res101_joint.yaml",
        {
            "MODEL.BACKBONE.NAME": "build_timm_backbone",
            "MODEL.TIMM.NAME": "timm/resnet50.a1_in1k",
            "MODEL.TIMM.OUT_FEATURES": "res4",
        },
    ),
    ("sgg_fast.yaml", {"MODEL.TIMM.NAME": "mobilenetv3_small_100", "MODEL.MASK_ON": True}),
]


@pytest.mark.parametrize(("name", "settings"), CONFIGS + OTHER_DETECTORS)
def test_every_config_is_built_stepped_and_asked(name, settings, scenes):
    cfg = load_config(ROOT / "configs" / name, SMALL | settings)
    cfg = stage_config(cfg, cfg.MODEL.TRAINING.replace("stepwise", "joint"))
    graphs = read_graphs(scenes)
    model = build_model(cfg, Priors.count(graphs))
    model.detector.initialise(cfg, graphs)
    objective = Objective(cfg, model).train()
    samples = TrainingSamples(cfg, graphs, model.priors.mirrored, model.detector.resize)
    (sample,), optimizer = samples([Draw(0, 1)]), build_optimizer(model, cfg.SOLVER)
    with EventStorage():
        losses = objective([sample])
    sum(losses.values()).backward()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimizer.step()
    assert 0 < norm < torch.inf
    assert ("loss_cls" in losses) == (cfg.MODEL.TRAINING != "relations")
    assert ("loss_predicate" in losses) == (cfg.MODEL.TRAINING != "detector")
    with torch.no_grad():
        found, named = (
            model.eval()(Batch.of([sample]), x).per_image()[0] for x in ("sgdet", "predcls")
        )
    assert len(found.boxes) > 0 and found.scores.isfinite().all()
    assert (found.masks is not None) == cfg.MODEL.MASK_ON
    assert named.labels.equal(sample.labels)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ["SOLVER.MAX_ITRE", "5"],
            "unknown config key SOLVER.MAX_ITRE; did you mean SOLVER.MAX_ITER?",
        ),
        (["SOLVER.MAX_ITER", "many"], "SOLVER.MAX_ITER must be a value like"),
        (["SOLVER.CLIP_GRADIENTS.CLIP_VALUE", "-1"], "CLIP_VALUE must be at least 0"),
        (["MODEL.PROPOSAL_GENERATOR.NAME", "PrecomputedProposals"], "are not read"),
        (["MODEL.DETECTOR.NAME", "hub"], "needs MODEL.DETECTOR.MODEL"),
        (["TEST.PROTOCOL", "psg", "MODEL.MASK_ON", "False"], "with MODEL.MASK_ON True"),
        (["SOLVER.MAX_ITER", "0"], "SOLVER.MAX_ITER must be at least 1"),
        (["SOLVER.MAX_ITER"], "KEY VALUE pairs"),
        (["--algorithm", "sg_grcn"], "did you mean sg_grcnn?"),
        (["--config-file", "configs/dmeo.yaml"], "did you mean configs/demo.yaml?"),
        (["DATASETS.TEST", "nowhere.jsonl"], "nowhere.jsonl: no such file"),
        (["DATASETS.TRAIN", "vg150_train"], "no VG-SGG.h5"),
        (["DATASETS.TRAIN", "()"], "DATASETS.TRAIN is not set"),
        (["MODEL.BACKBONE.NAME", "resnet"], "No object named 'resnet'"),
        (["MODEL.DEVICE", "gpu"], "MODEL.DEVICE must be"),
        (["MODEL.WEIGHTS", "nowhere.pth"], "nowhere.pth: cannot read"),
        (["SOLVER.ACCUMULATION_STEPS", "4"], "cannot be shared equally"),
        (["SOLVER.REFERENCE_WORLD_SIZE", "8"], "REFERENCE_WORLD_SIZE is not supported here"),
        (["TEST.PRECISE_BN.ENABLED", "True"], "PRECISE_BN.ENABLED is not supported here"),
        (["MODEL.DETECTOR.NAME", "given"], "the detector 'given' cannot be trained"),
        (["--plugin", "nowhere.py"], "no such Python file"),
        (["--resume"], "no run to resume"),
        (["--inference"], "no checkpoint to evaluate"),
        (["MODEL.TRAINING", "relations"], "needs a detector"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(tiny, arguments, message, tmp_path):
    assert message in refused(*tiny, *arguments)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "MODEL:\n  MASK_ON: true\n  MASKS: 1\n",
            "my.yaml, line 3: unknown config key MODEL.MASKS",
        ),
        ("SOLVER:\n\tMAX_ITER: 1\n", "my.yaml, line 2"),
        ("SEED: !!python/object/apply:os.mkdir [ran]\n", "my.yaml, line 1"),
        ("_BASE_: my.yaml\n", "form a loop"),
        ("just words\n", "not a config"),
    ],
)
def test_a_bad_config_file_is_named_with_its_line_and_never_run(text, message, tmp_path):
    (tmp_path / "my.yaml").write_text(text)
    assert message in refused("--config-file", "my.yaml")
    assert not (tmp_path / "ran").exists()


def test_a_config_as_people_type_it(tmp_path):
    text = "solver:\r\n base_lr: 5e-4\r\n_BASE_: demo.yaml\r\nDATASETS:\r\n TEST: é.jsonl\r\n"
    (tmp_path / "my.yaml").write_bytes(text.encode("utf-8-sig"))
    overrides = [
        ("DATASETS.TRAIN", '("a", "b")'),
        ("OUTPUT_DIR", "007"),
        ("MODEL.MASK_ON", "false"),
    ]
    cfg = load_config(tmp_path / "my.yaml", dict(overrides))
    assert (cfg.SOLVER.BASE_LR, cfg.SOLVER.OPTIMIZER, cfg.OUTPUT_DIR) == (0.0005, "AdamW", "007")
    assert (cfg.DATASETS.TRAIN, cfg.DATASETS.TEST) == (["a", "b"], ["é.jsonl"])
    assert cfg.MODEL.MASK_ON is False


def test_a_runs_stored_config_can_be_used_again(trained, tiny):
    typed = load_config(ROOT / "configs/demo.yaml", dict(zip(tiny[2::2], tiny[3::2], strict=True)))
    stored = load_config(trained / "run_config.yaml", {"OUTPUT_DIR": ""})
    assert flatten(stored) == flatten(typed)


def test_every_added_key_is_documented():
    documented = set(re.findall(r"`([A-Z_.]+)`", (ROOT / "docs/configuration.md").read_text()))
    assert {
        key for key in DEFAULTS.keys() - detectron2_defaults() if "MY_" not in key
    } <= documented


def test_the_relation_stage_takes_its_own_solver_settings_unless_they_are_0():
    own = {"SOLVER.RELATIONS.WEIGHT_DECAY": 3.0, "SOLVER.RELATIONS.BASE_LR": 0.0}
    cfg = load_config(ROOT / "configs/sgg_fast.yaml", own)
    detector, relations = (stage_config(cfg, stage).SOLVER for stage in ("detector", "relations"))
    assert (detector.WEIGHT_DECAY, relations.WEIGHT_DECAY) == (cfg.SOLVER.WEIGHT_DECAY, 3.0)
    assert relations.BASE_LR == detector.BASE_LR
