import base64
import io
import json
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import NAMES, noisy_prediction, random_graph, record, refused, succeeds, write_lines
from PIL import Image
from playwright.sync_api import expect

from sgg import GraphSet, SceneGraph, Vocabulary, evaluate, read_graphs
from sgg.core.masks import encode_mask
from sgg.evaluation import marks as marks_module
from sgg.evaluation.marks import mark_edges
from sgg.visualization import Gallery
from sgg.visualization.page import Index
from tools.benchmark.chromium import PROGRAM, chromium

PERSON, HORSE, HAT, DOG = [20, 20, 80, 90], [100, 40, 190, 110], [30, 2, 60, 16], [5, 95, 45, 118]
OBJECTS = [("person", PERSON, 0.9), ("horse", HORSE, 0.8), ("hat", HAT, 0.7), ("café", DOG, 0.2)]
RELATIONS = [
    (0, "riding", 1, 0.8),
    (1, "under", 0, 0.6),  # a mirror image, which the default leaves out
    (0, "wearing", 2, 0.4),
    (2, "near", 1, 0.03),
]
MARKUP = [
    '<img src="x" onerror="window.ran=1">',
    "</script><script>window.ran=1</script><!--",
    "a\" ]; x -> y [ ' \\N \\ &amp; $data ${x}",
    "__proto__",
]


@pytest.fixture(scope="module")
def browser():
    if PROGRAM is None:
        pytest.skip("no chromium on PATH")
    with chromium() as started:
        yield started


@pytest.fixture
def visit(browser):
    """Opens a folder's page, which must raise no error and ask for nothing outside the folder."""
    page = browser.new_page(viewport={"width": 1400, "height": 900}, offline=True)
    page.set_default_timeout(20_000)
    expect.set_options(timeout=20_000)
    problems, requests, folders = [], [], []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    def open_page(folder):
        folders.append(Path(folder).resolve().as_uri() + "/")
        page.goto(f"{folders[-1]}index.html")
        page.wait_for_selector("#viewer")
        return page

    yield open_page
    page.close()
    assert problems == []
    assert requests and [url for url in requests if not url.startswith(tuple(folders))] == []


@pytest.fixture(scope="module")
def predictions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("predictions")
    Image.new("RGB", (200, 120), "teal").save(folder / "a.png")
    lines = [
        record("rider", OBJECTS, RELATIONS, image="a.png"),
        record("reversed", OBJECTS, [(1, "riding", 0, 0.5), (0, "riding", 2, 0.02)], image="a.png"),
        record("empty", [], image="gone.png"),
    ]
    return write_lines(folder / "predictions.jsonl", lines)


@pytest.fixture(scope="module")
def drawn(predictions):
    """Moved after drawing, as a folder that is sent to somebody."""
    succeeds("draw", predictions, "--out", predictions.parent / "out")
    return shutil.move(predictions.parent / "out", predictions.parent / "sent" / "é #1 %41")


def texts(page, selector):
    return sorted(page.locator(selector).all_text_contents())


def slide(page, slider, score):
    page.fill(f"#{slider}-slider", f"{round(score**0.5, 2):g}")


def test_pointing_lights_up_the_counterparts(visit, drawn):
    page = visit(drawn)
    photo, diagram = (page.locator(name).bounding_box() for name in ("#photo", "#diagram"))
    assert photo["x"] + photo["width"] < diagram["x"]
    box = page.locator('.box[data-key="o1"]').bounding_box()
    corner = np.array([box["x"] - photo["x"], box["y"] - photo["y"]]) * 200 / photo["width"]
    assert corner == pytest.approx(HORSE[:2], abs=1)
    for selector in ".box", ".node":
        page.hover(f'{selector}[data-key="o1"]')
        assert texts(page, ".tag.pointed") == ["2 horse"]
        assert texts(page, ".node.pointed") == ["2 horse0.80"]
        assert texts(page, ".edge.lit") == ["riding 0.80"]
    page.hover(".edge text >> text=wearing")
    assert texts(page, ".tag.lit") == ["1 person", "3 hat"]
    assert texts(page, "#triplets .lit") == ["1 person wearing 3 hat 0.40"]
    page.hover("h1")
    assert texts(page, ".lit") == []


def test_masks_are_drawn_pixel_for_pixel_and_can_be_pointed_at(visit, tmp_path):
    y, x = np.mgrid[:120, :200]
    distance = np.hypot(x - 145, y - 75)
    ring, dots = (distance > 15) & (distance < 35), (x % 9 == 0) & (y == 100) & (x < 45)
    line = record("a", OBJECTS, RELATIONS, width=200, height=120)
    for row, mask in (1, ring), (2, x < 0), (3, dots):
        line["objects"][row]["mask"] = encode_mask(mask)
    succeeds("draw", write_lines(tmp_path / "a.jsonl", [line]), "--out", "out")
    page = visit("out")
    assert page.locator(".mask").count() == 1
    slide(page, "object", 0.1)
    inside = "(path, points) => points.map(([x, y]) => path.isPointInFill(new DOMPoint(x, y)))"
    centres = np.column_stack([x.ravel(), y.ravel()]) + 0.5
    for key, mask in ("o1", ring), ("o3", dots):
        filled = page.locator(f'.mask[data-key="{key}"]').evaluate(inside, centres[::3].tolist())
        assert filled == mask.ravel()[::3].tolist()
    photo = page.locator("#photo").bounding_box()
    page.mouse.move(
        photo["x"] + photo["width"] * 170 / 200, photo["y"] + photo["height"] * 75 / 120
    )
    assert page.locator(".mask:hover.pointed").count() == 1
    assert texts(page, ".node.pointed") == ["2 horse0.80"]


def test_the_sliders_reveal_and_hide(visit, drawn):
    page = visit(drawn)
    assert texts(page, ".edge") == ["riding 0.80", "wearing 0.40"]
    for score, expected in [
        (0.9, ""),
        (0.5, "riding"),
        (0.3, "riding under wearing"),
        (0, "near riding under wearing"),
    ]:
        slide(page, "relation", score)
        assert [text.split()[0] for text in texts(page, ".edge")] == expected.split()
    slide(page, "object", 0.1)
    assert texts(page, ".tag")[-1] == "4 café" and page.locator(".node").count() == 4
    page.click("#reset")
    assert (page.locator(".edge").count(), page.locator(".box").count()) == (2, 3)


def test_search_finds_triplets_in_order(visit, drawn):
    page = visit(drawn)
    for query, expected in {
        "Person  RID": ["rider"],
        "riding person": ["reversed"],
        "*, riding, *": ["reversed", "rider"],
        "hat": ["reversed", "rider"],
        "empt": ["empty"],
        "cafe": [],
        "(": [],
        "person riding": ["rider"],
    }.items():
        page.fill("#search", query)
        assert texts(page, ".row span") == expected, query
    expect(page.locator(".edge.lit")).to_have_text("riding 0.80")
    expect(page.locator("#found")).to_contain_text("1 under the slider")
    slide(page, "relation", 0)
    assert texts(page, ".row span") == ["reversed", "rider"]
    slide(page, "object", 0)
    page.fill("#search", "cafe")
    assert texts(page, ".row span") == ["reversed", "rider"]


def test_the_keyboard_is_enough(visit, drawn):
    page = visit(drawn)
    for keys, name in ("ArrowRight", "reversed"), ("/ r i d e r Enter", "rider"):
        for key in keys.split():
            page.keyboard.press(key)
        expect(page.locator("#name")).to_have_text(name)
    for _ in range(7):  # past the two arrows and the four files
        page.keyboard.press("Tab")
    assert texts(page, ".edge.pointed") == ["riding 0.80"]
    page.keyboard.press("Escape")
    page.press("#list", "End")
    expect(page.locator("#diagram-note")).to_have_text("No objects.")
    page.reload()
    expect(page.locator("#name")).to_have_text("empty")


def test_an_evaluation_marks_edges_and_shows_the_metrics(visit, predictions, tmp_path):
    objects = [("dog", DOG), ("person", PERSON), ("horse", HORSE), ("hat", HAT)]
    relations = [(1, "riding", 2), (1, "holding", 3), (0, "near", 2), (3, "near", 2)]
    truth = write_lines(tmp_path / "truth.jsonl", [record("rider", objects, relations)])
    succeeds("draw", predictions, "--truth", truth, "--out", "out")
    page = visit("out")
    assert texts(page, ".edge") == ["+ wearing 0.40", "✓ riding 0.80", "✗ holding", "✗ near"]
    assert texts(page, "#triplets .missed") == [
        "✗1 person holding 3 hat wrong predicate",
        "✗5 dog near 2 horse end mislabelled",
    ]
    assert texts(page, "#recalled") == ["2 of 4 true triplets hit at K = 50"]
    assert texts(page, "#held-back") == ["Lower the slider for 2 more relations, with 1 hit."]
    assert texts(page, "#headline span") == ["R@50 50.00", "mR@50 50.00"]
    widths = {
        row.locator("th").text_content(): row.locator(".fill").evaluate("bar => bar.style.width")
        for row in page.locator("#predicates tbody tr").all()
    }
    assert widths == {"near": "50%", "holding": "0%", "riding": "100%"}
    page.click("#legend .missed")
    assert texts(page, ".missed[data-key]") == []
    page.keyboard.press("ArrowRight")
    expect(page.locator("#recalled")).to_have_text("not in the truth")
    page.click("#predicates >> text=riding")
    assert texts(page, ".row span") == ["reversed", "rider"]


def test_a_run_writes_its_reports_into_the_page(visit, trained, scenes):
    page, reports = visit(trained / "visualize"), (trained / "metrics_test.json").read_text()
    assert texts(page, "#tasks button") == ["detection", "predcls", "sgcls", "sgdet"]
    for task, report in json.loads(reports).items():
        page.click(f"#tasks >> text={task}")
        first = next(iter(report["metrics"].values()))
        assert float(page.text_content("#report td").split(".")[0]) == int(first)
    assert texts(page, ".chip.missed")
    assert str(scenes.parent) not in (trained / "visualize/index.html").read_text()


def test_labels_ids_and_titles_stay_text(visit, tmp_path):
    objects = [(label, [40 * row, 0, 40 * row + 30, 30]) for row, label in enumerate(MARKUP)]
    relations = [(row, label, (row + 1) % 4) for row, label in enumerate(MARKUP)]
    source = tmp_path / "<i>$title&amp;'.jsonl"
    write_lines(source, [record(name, objects, relations) for name in MARKUP])
    succeeds("draw", source, "--truth", source, "--out", "out")
    page = visit("out")
    assert page.title() == page.text_content("h1") == source.name
    assert texts(page, "#predicates button") == sorted(MARKUP)
    for label in MARKUP:
        expect(page.locator("#name")).to_have_text(label)
        assert texts(page, ".node") == [f"{row} {own}" for row, own in enumerate(MARKUP, 1)]
        assert texts(page, ".edge") == sorted(f"✓ {own}" for own in MARKUP)
        page.keyboard.press("ArrowRight")
    for label in MARKUP:
        page.fill("#search", label)
        assert f"✓ {label}" in texts(page, ".edge.lit")
    assert page.evaluate("window.ran") is None and page.locator("img").count() == 0


def test_a_large_page_builds_only_what_is_in_sight(visit, drawn, tmp_path):
    shutil.copytree(drawn, "out")
    scene = json.loads(Path("out/index_files/rider.js").read_text().partition("(")[2][:-2])
    index = Index()
    for number in range(1000):
        index.add("rider" if number < 999 else "reversed", f"photo {number}", scene, True)
    index.write(Path("out/index.html"), "many", {})
    page = visit("out")
    assert page.locator(".row").count() < 25
    page.press("#list", "End")
    expect(page.locator("#name")).to_have_text("photo 999")
    expect(page.locator('.row[aria-selected="true"]')).to_be_in_viewport()


def test_without_graphviz_the_page_still_shows_boxes_and_triplets(visit, predictions, monkeypatch):
    monkeypatch.setenv("PATH", "")
    graph = read_graphs(predictions)[0]
    with Gallery("out") as gallery:
        gallery.add(graph)
    assert "conda install" in gallery.notes()[0]
    page = visit("out")
    assert (page.locator(".box").count(), page.locator("#triplets .chip").count()) == (3, 2)
    assert "<li>1 person riding 2 horse, 0.80</li>" in graph._repr_html_()


@pytest.mark.parametrize("k", [3, 50])
def test_marks_agree_with_the_metrics(k, monkeypatch):
    monkeypatch.setattr(marks_module, "MARKED_K", k)
    random = np.random.default_rng(k)
    truth = [random_graph(random, str(number), 3, 8) for number in range(40)]
    guesses = [noisy_prediction(random, graph) for graph in truth[::-1]]
    guesses.insert(3, random_graph(random, "stranger"))
    all_marks = list(mark_edges(GraphSet.of(truth), GraphSet.of(guesses)))
    assert all_marks.pop(3) is None and guesses.pop(3)

    def hits(true_graph, guess, rows):
        part = guess.subgraph(np.arange(len(guess.boxes)), np.array(rows, dtype=int))
        return evaluate([true_graph], [part], ks=[k], resamples=0).misses[f"R@{k}"]["hit"]

    for true_graph, guess, marks in zip(truth[::-1], guesses, all_marks, strict=True):
        found, stand_ins = (~marks.missed).sum(), marks.stand_in[marks.stand_in >= 0]
        assert len(set(stand_ins)) == len(stand_ins)
        assert (guess.labels[stand_ins] == true_graph.labels[marks.stand_in >= 0]).all()
        assert hits(true_graph, guess, range(len(guess.relations))) == found
        assert hits(true_graph, guess, np.flatnonzero(marks.hit)) == found
        assert hits(true_graph, guess, np.flatnonzero(marks.counted & ~marks.hit)) == 0
        assert all(hits(true_graph, guess, [row]) for row in np.flatnonzero(marks.hit))
    assert sum(marks.hit.sum() for marks in all_marks) > 10


def listed(folder):
    entries = re.search(r'id="entries".*?>(.*?)</script>', Path(folder, "index.html").read_text())
    return {name: title for name, title, *_ in json.loads(entries[1])}


def test_a_resumed_gallery_draws_only_what_is_missing_or_changed(tmp_path):
    random = np.random.default_rng(0)
    graphs = [random_graph(random, name) for name in ("same", "moved", "retaken", "lost", "new")]
    for graph in graphs:
        graph.image = f"{graph.id}.png"
        Image.new("RGB", (100, 100)).save(graph.image)
    with pytest.raises(KeyboardInterrupt), Gallery("out") as gallery:
        for graph in graphs[:4]:
            gallery.add(graph, Image.open(graph.image).copy())
        raise KeyboardInterrupt
    assert len(listed("out")) == 4

    def files():
        return {(path.name, path.stat().st_mtime_ns) for path in tmp_path.glob("out/*.boxes.jpg")}

    before = files()
    graphs[1].boxes[0] += 5
    Image.new("RGB", (100, 100), "red").save("retaken.png")
    Path("out/lost.graph.png").unlink()
    with Gallery("out") as gallery:
        for graph in graphs:
            gallery.add(graph)
    assert [name for name, _ in before & files()] == ["same.boxes.jpg"]
    assert list(listed("out")) == [graph.id for graph in graphs]


@pytest.mark.parametrize("mode", ["RGB", "CMYK", "I;16"])
def test_the_pages_photos_are_upright_and_tell_nothing_of_their_origin(mode, tmp_path):
    stored = np.zeros((20, 40), np.uint16)
    stored[:, :20] = 0x8000  # grey on the left, which the rotation puts on top
    image = Image.fromarray(stored if mode == "I;16" else (stored >> 8).astype(np.uint8))
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x013B: "secret"})
    paths = [tmp_path / f"secret{n}" / ("a.png" if mode == "I;16" else "a.jpg") for n in (1, 2)]
    for path in paths:
        path.parent.mkdir()
        image.convert(mode).save(path, exif=exif, comment="secret")
    ids = [str(paths[0]), f"../secret2/{paths[1].name}", "C:\\secret\\b.jpg"]
    images = [*map(str, paths), "/secret/gone.jpg"]
    lines = [record(name, [], image=path) for name, path in zip(ids, images, strict=True)]
    succeeds("draw", write_lines(tmp_path / "a.jsonl", lines), "--out", "out")
    assert listed("out") == {"a": paths[0].name, "a-2": f"{paths[0].name} (2)", "b": "b.jpg"}
    photo = np.asarray(Image.open("out/index_files/a.jpg"))
    assert photo.shape == (40, 20, 3)
    assert photo[[5, 35], 10].ravel() == pytest.approx([128] * 3 + [0] * 3, abs=6)
    assert [path for path in Path("out").rglob("*.*") if b"secret" in path.read_bytes()] == []


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("https://example.invalid/a.jpg?token=secret", "a.jpg"),
        ("https://me:secret@example.invalid/secret/a.jpg?secret/b#secret", "a.jpg"),
        ("https://example.invalid/o/secret%2Fa%20b.jpg;session=secret", "a b.jpg"),
        ("https://secret@example.invalid", "1"),
        ("example.invalid/a.jpg?key=secret", "example.invalid/a.jpg"),
        ("file:///home/secret/a.jpg", "a.jpg"),
        ("data:image/png;base64,secret", "1"),
        ("secret@host:photos/a.jpg", "a.jpg"),
        ("~secret/a.jpg", "a.jpg"),
        ("home/secret/a.jpg", "a.jpg"),
        ("\\\\secret\\share\\a.jpg", "a.jpg"),
        ("/secret/imdb.h5#7", "imdb.h5#7"),
        ("train/a #1?.jpg", "train/a #1?.jpg"),
    ],
)
def test_addresses_and_home_folders_reach_neither_the_page_nor_a_file_name(name, title):
    graph = SceneGraph(NAMES, [PERSON, HAT], [0, 1], [[0, 1, 0]], image=name)
    report = evaluate([graph], [graph], resamples=0)
    report.notes = [f"1 image, such as {name!r}, of {name} is odd"]
    with Gallery("out", reports={"sgdet": report}) as gallery:
        gallery.add(graph)
    assert list(listed("out").values()) == [title]
    for path in Path("out").rglob("*.*"):
        assert b"secret" not in path.name.encode() + path.read_bytes()


def test_drawing_again_leaves_only_listed_photos_and_the_users_own_files(tmp_path):
    Image.new("RGB", (9, 9)).save("a.png")
    lines = [record(name, [], image="a.png") for name in ("kept", "gone", "bare")]
    succeeds("draw", write_lines(tmp_path / "a.jsonl", lines), "--out", "out")
    own = {"mine.boxes.jpg", "index_files/mine.js", "index_files/mine.jpg"}
    for name in own:
        Path("out", name).write_text("mine")
    lines = [lines[0], record("bare", [])]
    for folder in "out", "fresh":
        succeeds("draw", write_lines(tmp_path / "a.jsonl", lines), "--out", folder)
    found, fresh = ({str(p.relative_to(f)) for p in Path(f).rglob("*")} for f in ("out", "fresh"))
    assert found == fresh | own


def test_somebody_elses_page_is_not_replaced(predictions):
    Path("index.html").write_text("<h1>My site</h1>")
    assert "index.html: is not a page that sgg wrote" in refused("draw", predictions, "--out", ".")
    assert [path.read_text() for path in Path().iterdir()] == ["<h1>My site</h1>"]


def test_the_truth_lends_its_photos(predictions, tmp_path):
    bare = write_lines(tmp_path / "bare.jsonl", [record("rider", OBJECTS, RELATIONS)])
    truth = tmp_path / "truth.jsonl"
    succeeds("convert", predictions, "--confident", "--out", truth)
    assert "without a photo" not in succeeds("draw", bare, "--truth", truth, "--out", "out")
    assert Image.open("out/index_files/rider.jpg").size == (200, 120)


def test_a_truth_that_ignores_exif_lends_its_photo_as_stored(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (200, 120)).save("a.jpg", exif=exif)
    guess = write_lines(tmp_path / "guess.jsonl", [record("a", OBJECTS, RELATIONS)])
    for ignore, size in (False, (120, 200)), (True, (200, 120)):
        objects = [(label, box) for label, box, _ in OBJECTS]
        line = record("a", objects, [(0, "riding", 1)], image="a.jpg", ignore_exif=ignore)
        succeeds("draw", guess, "--truth", write_lines(Path("t.jsonl"), [line]), "--out", "out")
        assert Image.open("out/index_files/a.jpg").size == size


def notebook_parts(graph):
    parser, tags = HTMLParser(), []
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(graph._repr_html_())
    assert [tag for tag, _ in tags] == ["figure", "div", "img", "img", "figcaption"]
    photo, diagram = (base64.b64decode(keys["src"].partition(",")[2]) for _, keys in tags[2:4])
    labels = [text.text for text in ElementTree.fromstring(diagram).iterfind(".//{*}text")]
    return Image.open(io.BytesIO(photo)), labels


def test_a_graph_displays_itself_in_a_notebook(predictions):
    photo, labels = notebook_parts(read_graphs(predictions)[0])
    assert photo.getpixel((850, 20)) == pytest.approx((0, 128, 128), abs=4)
    assert "riding 0.80" in labels and "near 0.03" not in labels
    names = Vocabulary(tuple(MARKUP), tuple(MARKUP))
    _, labels = notebook_parts(SceneGraph(names, [PERSON, HAT], [0, 1], [[0, 1, 2]]))
    assert sorted(labels) == [f"1 {MARKUP[0]}", f"2 {MARKUP[1]}", MARKUP[2]]
    assert notebook_parts(SceneGraph(NAMES, [], [], []))[1] == ["no objects"]
