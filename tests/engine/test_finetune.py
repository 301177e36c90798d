import shutil
from collections import Counter
from pathlib import Path

import pytest
from helpers import read_lines, succeeds, write_lines
from tiny_hub import TEXT_DIM, write_grounding_dino, write_owl, write_text_encoder

from sgg import Predictor, read_graphs
from sgg.checkpoint import Checkpoint
from sgg.inference import DEFAULT_WEIGHTS
from sgg.modeling.detectors.zero_shot import Owl


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Tiny networks, in the home folder so that checkpoints can name them."""
    folder = tmp_path_factory.mktemp("home")
    write_owl(folder / "owl"), write_text_encoder(folder / "text")
    write_grounding_dino(folder / "dino", max_text_len=64)
    return folder


@pytest.fixture(autouse=True)
def _at_home(home, monkeypatch):
    monkeypatch.setenv("HOME", str(home))


def command(data, *more):
    settings = {
        "DATASETS.TRAIN": data,
        "DATASETS.TEST": data,
        "OUTPUT_DIR": "run",
        "INPUT.ZOOMED_VIEWS": 6,
        "MODEL.WEIGHTS": "",
        "MODEL.DETECTOR.MODEL": "~/owl",
        "MODEL.RELATION.DIM": 16,
        "MODEL.RELATION.TEXT.ENCODER": "~/text",
        "MODEL.RELATION.TEXT.DIM": TEXT_DIM,
        "MODEL.ROI_HEADS.SCORE_THRESH_TEST": 0,
        "SOLVER.MAX_ITER": 8,
        "SOLVER.CHECKPOINT_PERIOD": 4,
        "TEST.DETECTIONS_PER_IMAGE": 6,
    } | dict(zip(more[::2], more[1::2], strict=True))
    return "--config-file", "configs/finetune.yaml", *(x for pair in settings.items() for x in pair)


def weights(run="run"):
    return Checkpoint.load(Path(run, "model_final.pth")).model


def test_the_backbone_sees_each_view_once_and_the_result_predicts(scenes, monkeypatch):
    seen, forward = Counter(), Owl.forward

    def counting(network, images):
        seen.update(image.numpy().tobytes() for image in images)
        return forward(network, images)

    monkeypatch.setattr(Owl, "forward", counting)
    succeeds(*command(scenes, "DATASETS.VAL", scenes))
    assert set(seen.values()) == {1} and len(seen) > 2 * 6  # zoomed views among them
    stored, written = weights(), read_lines("run/predictions.jsonl")
    assert (
        stored["detector.head.logits.weight"].any() and stored["detector.head.sides.weight"].any()
    )
    assert not any(".network." in name for name in stored)

    # The cache gives a second run the very same numbers.
    succeeds(*command(scenes, "DATASETS.VAL", scenes))
    assert set(seen.values()) == {1}
    assert all(stored[name].equal(tensor) for name, tensor in weights().items())

    shutil.rmtree("run/cache")
    photo = read_graphs(scenes)[0].photo_path
    graph = Predictor.load("run/model_final.pth")(photo)
    assert graph.label_names() == [one["label"] for one in written[0]["objects"]]
    succeeds("predict", photo, "--weights", "run/model_final.pth", "--out", "out")
    assert read_lines("out/graphs.jsonl")[0]["relations"]


def test_the_head_learns_the_same_without_the_cache(scenes):
    alone = "MODEL.TRAINING", "detector", "DATASETS.TEST", ""
    succeeds(*command(scenes, *alone))
    succeeds(*command(scenes, *alone, "MODEL.RELATION.CACHE_DIR", "", "OUTPUT_DIR", "plain"))
    cached, plain = weights(), weights("plain")
    assert not Path("plain/cache").exists()
    assert all(cached[name].equal(plain[name]) for name in cached)


def test_a_tuned_model_is_tuned_again_with_a_new_class(scenes):
    succeeds(*command(scenes, "DATASETS.TEST", "", "OUTPUT_DIR", "first"))
    lines = read_lines(scenes)
    for line in lines:
        line["image"] = str(scenes.parent / line["image"])
    lines[0]["objects"][0]["label"] = "aardvark"
    data = write_lines(Path("more.jsonl"), lines)
    idle = "SOLVER.BASE_LR", 0, "DATASETS.TEST", ""
    out = succeeds(*command(data, *idle, "MODEL.WEIGHTS", "first/model_final.pth"))
    assert "new layers in: none; new classes or predicates in: detector.head" in out
    old, new = (Predictor.load(f"{run}/model_final.pth").model for run in ("first", "run"))
    rows = dict(zip(new.vocabulary.objects, new.detector.head.logits.weight, strict=True))
    for name, row in zip(old.vocabulary.objects, old.detector.head.logits.weight, strict=True):
        assert rows[name].equal(row)
    assert not rows["aardvark"].any() and new.detector.zero_shot.name_vectors.any(dim=2).all()


@pytest.mark.parametrize("more", [("MODEL.DETECTOR.MODEL", "~/dino"), ("MODEL.TRAINING", "joint")])
def test_other_networks_and_schedules(scenes, more):
    succeeds("--instance", 1, *command(scenes, "SOLVER.MAX_ITER", 2, *more))
    assert weights()["detector.head.logits.weight"].any()
    assert read_lines("run/predictions.jsonl")[0]["relations"]


def test_it_starts_from_the_shipped_model(scenes):
    arguments = command(scenes, "SOLVER.MAX_ITER", 1, "DATASETS.TEST", "")
    at = arguments.index("MODEL.WEIGHTS")
    assert f"Starting from {DEFAULT_WEIGHTS};" in succeeds(*arguments[:at], *arguments[at + 2 :])
