"""`sgg predict` with the shipped relation stage, behind a small random detector."""

import http.server
import os
import shutil
import struct
import subprocess
import sys
import threading
import zlib
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from helpers import read_lines, record, refused, sgg, succeeds, write_lines
from PIL import Image
from tiny_hub import write_detector

from sgg import InputError, Predictor, read_graphs
from sgg.checkpoint import Checkpoint
from sgg.inference import DEFAULT_WEIGHTS
from sgg.inference.adapting import without_pixels

RIDER = [("person", [250, 60, 370, 330]), ("horse", [130, 170, 500, 450])]
SIZE = {"width": 640, "height": 480}


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    return write_detector(tmp_path_factory.mktemp("detector"))


@pytest.fixture
def command(detector):
    return "predict", "--detector", detector, "--min-object-score", 0.1, "--out", "out"


def blind_weights():
    """The shipped relation stage, which then needs no download to be given photos."""
    checkpoint = without_pixels(Checkpoint.load(DEFAULT_WEIGHTS))
    checkpoint.metadata["pixels_are_optional"] = False
    checkpoint.save(path := Path("blind.pth"))
    return path


def photo(path=None, seed=0, **options):
    grey = np.random.default_rng(seed).integers(256, size=(6, 8), dtype=np.uint8)
    image = Image.fromarray(grey.repeat(8, axis=0).repeat(8, axis=1)).convert("RGB")
    if path:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        image.save(path, **options)
    return image


def results():
    return {line["image"].removeprefix("../"): line for line in read_lines("out/graphs.jsonl")}


def run_alone(script, *arguments, **environment):
    script += "; from sgg.cli import main; raise SystemExit(main())"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_every_way_to_store_a_photo_gives_the_same_graph(command):
    plain = photo("in/plain.png")
    plain.save("in/lossless.WEBP", lossless=True)
    plain.convert("L").save("in/grey é.png")
    plain.convert("RGBA").save("in/[alpha].png")
    plain.convert("CMYK").save("in/cmyk.tif")
    Image.fromarray(np.asarray(plain.convert("L")).astype(np.uint16) * 257).save("in/deep.png")
    turned = Image.Exif()
    turned[0x0112] = 6
    plain.transpose(Image.Transpose.ROTATE_90).save("in/turned.png", exif=turned)
    assert "7 graphs written" in succeeds(*command, "in", "--no-pictures")
    first, *others = (line | {"image": ""} for line in results().values())
    assert (first["width"], first["height"]) == (64, 48) and first["relations"]
    assert others == [first] * 6


def test_files_folders_and_globs_with_equal_names(command):
    for seed, name in enumerate(["a/x.jpg", "a/deep/x.jpg", "b/x.jpg", "b/y.png", "a/.hidden.jpg"]):
        photo(name, seed)
    succeeds(*command, "a", "b/*.jpg", "./a/x.jpg")
    assert list(results()) == ["a/x.jpg", "a/deep/x.jpg", "b/x.jpg"]
    assert all(graph.photo_path.is_file() for graph in read_graphs("out/graphs.jsonl"))
    assert len(list(Path("out").glob("*.boxes.jpg"))) == 3 and Path("out/index.html").exists()
    assert "1 graph written, 3 kept" in succeeds(*command, ".")  # and none of the pictures


def test_unusable_photos_are_reported_and_the_rest_go_on(command):
    photo("in/good.png")
    Path("in/empty.jpg").touch()
    content = Path("in/good.png").read_bytes()
    Path("in/cut.png").write_bytes(content[:80])
    header = b"IHDR" + struct.pack(">II", 90_000, 90_000) + content[24:29]
    checksum = struct.pack(">I", zlib.crc32(header))
    Path("in/huge.png").write_bytes(content[:12] + header + checksum + content[33:])
    shutil.copy("in/good.png", os.fsdecode(b"in/caf\xe9.png"))
    for size in (1, 1), (3, 900), (5000, 1):
        Image.new("RGB", size).save(f"in/thin{size[0]}.png")
    outcome = sgg(*command, "in", "--no-pictures")
    assert outcome.status == 0 and "4 graphs written, 4 photos skipped" in outcome.out
    assert "empty.jpg: not an image" in outcome.err and "huge.png: more than" in outcome.err
    # Before any model is looked for.
    outcome = sgg("predict", "in/huge.png", "--out", "other", "--detector", "no/such")
    assert outcome.status == 2 and outcome.err.endswith("error: no photo could be used\n")


def test_an_interrupted_run_ends_as_a_whole_one_would(command, monkeypatch):
    for seed in range(4):
        photo(f"in/{seed}.png", seed)
    succeeds(*command[:-1], "whole", "in")
    predict, calls = Predictor.detect_and_relate, []

    def interrupted(self, image):
        calls.append(image)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return predict(self, image)

    monkeypatch.setattr(Predictor, "detect_and_relate", interrupted)
    assert sgg(*command, "in").status == 130 and len(results()) == 3
    os.truncate("out/graphs.jsonl", Path("out/graphs.jsonl").stat().st_size - 9)  # as by a kill
    assert "2 graphs written, 2 kept" in succeeds(*command, "in")
    for name in "graphs.jsonl", "index.html":
        assert Path("out", name).read_bytes() == Path("whole", name).read_bytes()
    assert "0 graphs written, 4 kept" in succeeds(*command, "in") and len(calls) == 6


def test_results_are_never_stale_mixed_or_lost(command):
    command = *command, "in", "--no-pictures"
    photo("in/a.png"), photo("in/b.png", seed=1)
    succeeds(*command)
    photo("in/a.png", seed=1, compress_level=0)
    assert "1 graph written, 1 kept" in succeeds(*command)
    assert results()["in/a.png"]["objects"] == results()["in/b.png"]["objects"]
    before = Path("out/graphs.jsonl").read_bytes()
    assert "not a weights file" in refused(*command, "--weights", "in/a.png")
    assert Path("out/graphs.jsonl").read_bytes() == before
    assert "2 graphs written" in succeeds(*command, "--min-object-score", 1)
    assert Path("out/earlier_graphs_1.jsonl").read_bytes() == before
    assert [line["objects"] for line in results().values()] == [[], []]
    with FileLock("out/.lock"):
        assert "another run" in refused(*command)
    Path("out/.graphs.stamps").unlink()
    assert "did not write it" in refused(*command)


def test_given_boxes_keep_their_keys_and_get_english_relations():
    cup = [("Cup", [300, 200, 350, 260], 0.5), ("dining_table", [60, 220, 600, 470], 0.8)]
    sure = [(label.lower().replace("_", " "), box) for label, box, _ in cup]
    lines = [record("rider", RIDER, [(1, "old", 0)], note=1, **SIZE), record("none", [])]
    lines += [record("cup", cup, **SIZE), record("sure", sure, **SIZE), record("one", RIDER[:1])]
    lines[0]["objects"][0]["track"] = 7
    succeeds("predict", "--boxes", write_lines(Path("b.jsonl"), lines), "--out", "out")
    for given, found in zip(lines, read_lines("out/graphs.jsonl"), strict=True):
        assert found | {"relations": []} == given | {"relations": []}
    rider, _, doubted, certain, _ = read_graphs("out/graphs.jsonl")
    assert rider.confident().triplets() == [("person", "riding", "horse")]
    assert doubted.confident().triplets() == [("Cup", "on", "dining_table")]
    assert doubted.relation_scores == pytest.approx(0.4 * certain.relation_scores, rel=1e-4)


def test_photos_find_their_boxes_by_path_or_by_a_unique_name():
    for name in "a/x.png", "b/x.png", "b/y.png":
        photo(name)
    objects = [(label, [side / 10 for side in box]) for label, box in RIDER]
    lines = [record("1", objects, image="a/x.png"), record("2", objects, image="C:\\old\\Y.png")]
    command = "predict", "a", "b", "--boxes", "b.jsonl", "--out", "out", "--no-pictures"
    command += "--weights", blind_weights()
    write_lines(Path("b.jsonl"), lines)
    assert "b/x.png: b.jsonl has no boxes for it" in sgg(*command).err
    assert {name: line["id"] for name, line in results().items()} == {
        "a/x.png": "1",
        "b/y.png": "2",
    }
    write_lines(Path("b.jsonl"), [record("x", objects)])
    assert "cannot tell which boxes belong to" in refused(*command)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give a photo"),
        (["nowhere*.jpg"], "nowhere*.jpg: no such file or folder"),
        (["empty"], "empty: holds no photo"),
        (["a.png", "--weights", "nowhere.pth"], "nowhere.pth: cannot read"),
        (["a.png", "--detector", "empty"], "empty: is not a model's folder"),
        (["a.png", "--detector", "./nowhere/at/all"], "no such folder"),
        (["a.png", "--detector", "nowhere.yaml"], "nor a model of Detectron2's zoo"),
        (["a.png", "--detector", "blind.pth"], "holds no detector"),
        (["a.png", "--min-object-score", "nan"], "must be 0 to 1"),
        (["a.png", "--device", "gpu"], "must be auto, cpu, cuda"),
        (["a.png", "--out", "a.png"], "is not a folder"),
        (["--boxes", "out/graphs.jsonl"], "is where the results go"),
        (["--boxes", "percent.jsonl"], "line 1, object 0: the score must be from 0 to 1, not 90"),
    ],
)
def test_a_mistake_gets_one_line(arguments, message):
    photo("a.png"), Path("empty").mkdir(), "blind.pth" in arguments and blind_weights()
    write_lines(Path("percent.jsonl"), [record("a", [("cat", [0, 0, 9, 9], 90)])])
    assert message in refused("predict", "--out", "out", *arguments)
    assert not Path("out").exists()


def test_a_path_an_image_and_an_array_agree_with_the_command(command, detector):
    image = photo("a.png")
    succeeds(*command, "a.png", "--no-pictures")
    (written,) = read_graphs("out/graphs.jsonl")
    predictor = Predictor.load(detector=detector, min_object_score=0.1)
    for source in "a.png", Path("a.png"), image.convert("L"), np.asarray(image):
        graph = predictor(source)
        assert graph.triplets() == written.triplets() and (graph.boxes == written.boxes).all()
    assert predictor("a.png").photo_path.samefile("a.png")
    assert predictor(boxes=written).triplets() == written.triplets()
    for boxes in [[0, 0, 10, 10]], np.zeros((1, 4)), "boxes.jsonl", read_graphs("out/graphs.jsonl"):
        with pytest.raises(InputError, match="is a SceneGraph"):
            predictor(boxes=boxes)
    for options in {"weights": 3}, {"min_object_score": "high"}, {"device": 0}:
        with pytest.raises(InputError):
            Predictor.load(**options)
    for wrong in np.asarray(image) / 255, np.asarray(image).T, b"bytes", None, "nowhere.png":
        with pytest.raises(InputError):
            predictor(wrong)


def test_without_detectron2_or_the_hub_the_message_says_what_to_put_where(detector, tmp_path):
    class Down(http.server.BaseHTTPRequestHandler):
        def do_GET(self):  # noqa: N802
            self.send_error(503)

    photo("a.png")
    place = tmp_path / "torch/hub/facebook/detr-resnet-50"
    script = (
        "import sys, shutil; sys.modules['detectron2'] = None; from sgg.cli import main; "
        f"print(main()); shutil.copytree({str(detector)!r}, {str(place)!r})"
    )
    with http.server.HTTPServer(("127.0.0.1", 0), Down) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        run = run_alone(
            script,
            *("predict", "a.png", "--out", "out", "--min-object-score", 0.1),
            *("--detector", "facebook/detr-resnet-50"),
            HF_ENDPOINT=f"http://127.0.0.1:{hub.server_port}",
            HF_HUB_CACHE=str(tmp_path / "hub"),
            TORCH_HOME=str(tmp_path / "torch"),
        )
        hub.shutdown()
    (message,) = run.stderr.splitlines()
    assert "model.safetensors from https://huggingface.co/facebook/detr-resnet-50" in message
    assert message.endswith(f"put them in {place}") and run.stdout.startswith("2\n")
    assert run.returncode == 0 and results()["a.png"]["relations"]
