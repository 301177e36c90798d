"""Time drawing some predictions, and the page in Chromium as the number of images grows."""

import argparse
import os
import time
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from playwright.sync_api import Browser

from sgg import GraphSet, read_graphs
from sgg.core.tables import Table
from sgg.visualization import Gallery
from sgg.visualization.names import Names
from sgg.visualization.page import Index
from sgg.visualization.scene import Scene
from sgg.visualization.shown import default_rows
from tools.benchmark.chromium import chromium
from tools.benchmark.synthetic import VOCABULARY

# Milliseconds from an input to the frame that shows its result.
TIMED_INPUT = """async ([id, value]) => {
  const started = performance.now(), input = document.getElementById(id);
  input.value = value;
  input.dispatchEvent(new Event(id === "next" ? "click" : "input"));
  do await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  while (state.image && state.scene.name !== state.image.name);
  return performance.now() - started;
}"""
INPUTS = {
    "Next image": [("next", "")] * 5,
    "Search": [("search", text) for text in ("c", "class1", "class1 r", "class1 rel0", "rel0")],
    "Slider, with a search": [("relation-slider", f"0.{tenth}") for tenth in (9, 7, 5, 3, 1)],
}


def drawing_cost(graphs: GraphSet, folder: Path) -> str:
    """Processor time, `dot` included."""
    started = sum(os.times()[:4])
    with Gallery(folder) as gallery:
        for graph in graphs:
            gallery.add(graph)
    return f"{(sum(os.times()[:4]) - started) / len(graphs) * 1000:.0f} ms"


def write_large_page(graphs: GraphSet, path: Path, images: int) -> None:
    """The drawn images over and over, each time with random labels from a VG150-sized set."""
    random, names, index = np.random.default_rng(0), Names(), Index()
    scenes = [(names(g)[0], Scene.of(g, *default_rows(g), None).to_dict()) for g in graphs]
    for number, (name, scene) in enumerate(islice(cycle(scenes), images)):
        for kind, words in ("objects", VOCABULARY.objects), ("relations", VOCABULARY.predicates):
            skewed = (len(words) * random.random(len(scene[kind])) ** 3).astype(int)
            for row, word in zip(scene[kind], skewed.tolist(), strict=True):
                row["label"] = words[word]
        index.add(name, f"{number}.jpg", scene, has_photo=True)
    index.write(path, "benchmark", {})


def page_timings(browser: Browser, path: Path) -> list[str]:
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    started = time.perf_counter()
    page.goto(path.as_uri())
    page.wait_for_selector("#diagram .node")
    timings = [1000 * (time.perf_counter() - started)]
    for inputs in INPUTS.values():
        timings.append(float(np.median([page.evaluate(TIMED_INPUT, own) for own in inputs])))
    page.close()
    return [f"{path.stat().st_size / 1e6:.1f} MB", *(f"{timing:.0f} ms" for timing in timings)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("predictions", help="with their photos")
    parser.add_argument("--drawn", type=int, default=100)
    parser.add_argument("--images", type=int, nargs="+", default=[1000, 10_000, 26_446])
    options = parser.parse_args()
    graphs = read_graphs(options.predictions)[: options.drawn]
    rows = [["Images", "Size", "Opening", *INPUTS]]
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        first, again = drawing_cost(graphs, folder), drawing_cost(graphs, folder)
        print(f"Processor time for an image: {first} to draw, {again} to keep.\n")
        with chromium() as browser:
            for images in options.images:
                write_large_page(graphs, folder / "large.html", images)
                rows.append([f"{images:,}", *page_timings(browser, folder / "large.html")])
    print(Table(rows).markdown())


if __name__ == "__main__":
    main()
