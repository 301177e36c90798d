import importlib
from pathlib import Path

from small_models import build, config

from sgg.data.cache import CachedSamples


def test_editing_a_plug_ins_layer_leaves_the_old_entries_unused(monkeypatch):
    source = Path("own_layer.py")
    source.write_text("from torch import nn\nclass Layer(nn.Module): factor = 1\n")
    monkeypatch.syspath_prepend(Path.cwd())
    model = build()
    model.detector.layer = importlib.import_module("own_layer").Layer()

    def folder():
        return CachedSamples(config(), model, None, ["sgdet"], Path()).folder

    before = folder()
    assert folder() == before
    source.write_text(source.read_text().replace("= 1", "= 2"))
    assert folder() != before
