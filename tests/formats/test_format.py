import json
import re
from pathlib import Path

import pytest
from helpers import ROOT

from sgg import read_graphs
from sgg.formats import FORMATS


@pytest.fixture
def documented_plugin():
    page = (ROOT / "docs/readers.md").read_text()
    before = dict(FORMATS)
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], {})
    yield
    FORMATS.clear()
    FORMATS.update(before)


def test_the_documented_plugin_reads_a_folder_of_files(documented_plugin):
    Path("set/images").mkdir(parents=True)
    for name in "ab":
        content = {
            "image_path": f"{name}.jpg",
            "objects": [
                {"object_id": 7, "name": "kettle", "box": [100, 80, 220, 200]},
                {"object_id": 3, "name": "stove", "box": [60, 190, 420, 380]},
            ],
            "relationships": [{"subject_id": 7, "object_id": 3, "predicate": "on"}],
        }
        Path(f"set/{name}_sg.json").write_text(json.dumps(content))
        Path(f"set/images/{name}.jpg").touch()
    graphs = read_graphs("set")
    assert [graph.triplets() for graph in graphs] == [[("kettle", "on", "stove")]] * 2
    assert (graphs.ids.tolist(), graphs.has_photo(1)) == (["a.jpg", "b.jpg"], True)
    assert len(read_graphs("set/a_sg.json")) == 1
