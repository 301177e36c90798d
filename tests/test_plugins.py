"""Extending the package from outside. Each plug-in gets a process of its own, as it would."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from helpers import ROOT, refused

PAGE = (ROOT / "docs/architecture.md").read_text()
OWN_DETECTORS = """
from detectron2.modeling import ROI_HEADS_REGISTRY, StandardROIHeads
from sgg.modeling import DETECTORS, Detector, Nodes

@ROI_HEADS_REGISTRY.register()
class Noisy(StandardROIHeads):
    def forward(self, *arguments):
        found, losses = super().forward(*arguments)
        print("own ROI heads")
        return found, losses

@DETECTORS.register("halves")
class Halves(Detector):
    tasks, resize = ("sgdet", "predcls"), staticmethod(lambda photo: photo)

    def detect(self, batch):
        halves = batch.sizes.new_tensor([[0, 0, 0.5, 1], [0.5, 0, 1, 1]])
        boxes = batch.sizes.repeat(1, 2)[:, None] * halves
        nodes = Nodes.from_boxes(boxes, batch.sizes, self.classes)
        return nodes.with_labels(nodes.valid.long())
"""


def in_one_process(*commands):
    words = [list(map(str, command)) for command in commands]
    script = f"from sgg.cli import main; assert not any(map(main, {words}))"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, ""), run.stderr
    return run.stdout


def recall(run):
    return json.loads(Path(run, "metrics_test.json").read_text())["predcls"]["metrics"]["R@20"]


def test_the_printed_plug_in_and_the_example_project_train(scenes):
    plugin, alone = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    Path("residual.py").write_text(plugin)
    printed = shlex.split(re.search(r"```sh\npython main.py (.*)", PAGE)[1])
    shutil.copytree(ROOT / "projects/gated_head", "mine")
    project = "--plugin", "mine/gated_head.py", "--config-file", "mine/gated_head.yaml"
    quick = "DATASETS.TRAIN", scenes, "DATASETS.TEST", scenes, "SOLVER.MAX_ITER", 40
    quick += "SOLVER.BASE_LR", 0.01, "SOLVER.IMS_PER_BATCH", 6
    weights = "output/gated_head/gated/model_final.pth"
    predict = "predict", "--weights", weights, "--boxes", scenes, "--out", "out", "--no-pictures"
    in_one_process([*printed, *quick], [*project, *quick], [*project[:2], *predict])
    assert recall("output/sgg_boxes/residual") > 60 and recall("output/gated_head/gated") > 60

    error = refused(*predict[:-2], "other")
    assert "unknown relation head 'gated'" in error and "--plugin" in error and weights in error
    exec(alone, variables := {})
    assert variables["relations"].shape == (2, 2, 16)


def test_a_plug_in_adds_roi_heads_and_a_detector(tiny):
    Path("mine.py").write_text(OWN_DETECTORS)
    common = "--plugin", "mine.py", *tiny, "SOLVER.MAX_ITER", 1, "--instance", 2
    frozen = "MODEL.DETECTOR.NAME", "halves", "MODEL.TRAINING", "relations", "OUTPUT_DIR", "out"
    log = in_one_process([*common, "MODEL.ROI_HEADS.NAME", "Noisy"], [*common, *frozen])
    first = json.loads(Path("out/predictions.jsonl").read_text().splitlines()[0])
    assert "own ROI heads" in log and len(first["relations"]) > 0
    assert [item["box"] for item in first["objects"]] == [[0, 0, 192, 288], [192, 0, 384, 288]]


def test_several_plug_ins_may_come_before_the_command(scenes):
    for name in "first", "second":
        Path(f"{name}.py").write_text(f"print({name!r})")
    log = in_one_process(["--plugin", "first.py", "--plugin=second.py", "check", scenes])
    assert log.startswith("first\nsecond\n") and "No problems" in log


def test_a_plug_in_cannot_hide_behind_another_modules_name():
    Path("json.py").write_text("")
    assert "rename it" in refused("check", "x", "--plugin", "json.py")
