import pytest


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A few of the demo's scenes."""
    from sgg.formats.demo import write_scenes

    path = tmp_path_factory.mktemp("scenes") / "scenes.jsonl"
    write_scenes(path, 6, seed=0)
    return path


@pytest.fixture(scope="session")
def tiny(scenes):
    """The arguments of a demo run that takes a second."""
    settings = {
        "DATASETS.TRAIN": scenes,
        "DATASETS.TEST": scenes,
        "SOLVER.MAX_ITER": 6,
        "SOLVER.CHECKPOINT_PERIOD": 2,
        "SOLVER.IMS_PER_BATCH": 2,
        "SOLVER.AMP.ENABLED": False,
        "INPUT.MIN_SIZE_TRAIN": "(56, 64)",
        "INPUT.MIN_SIZE_TEST": 64,
        "MODEL.RELATION.DROPOUT": 0.1,
        "MODEL.ROI_HEADS.SCORE_THRESH_TEST": 0.001,
        "TEST.DETECTIONS_PER_IMAGE": 6,
    }
    return [
        "--config-file",
        "configs/demo.yaml",
        *(str(x) for pair in settings.items() for x in pair),
    ]


@pytest.fixture(scope="session")
def trained(tiny, tmp_path_factory):
    """The folder of a finished tiny run. Tests must not change it."""
    from helpers import succeeds

    folder = tmp_path_factory.mktemp("trained")
    succeeds(*tiny, "--visualize", "OUTPUT_DIR", folder)
    return folder


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
