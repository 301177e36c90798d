"""The names that a config's `DATASETS` keys may use in place of paths."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from sgg.core import GraphSet, InputError, SceneGraph
from sgg.core.errors import suggestion
from sgg.core.graph import SPLITS
from sgg.core.validation import validate
from sgg.formats.sources import parse_source, read_graphs

VG150_FOLDER = Path("data/vg")
_LOADERS: dict[str, Callable[[Path], Iterable[SceneGraph]]] = {}


def register_dataset(name: str, load: Callable[[], Iterable[SceneGraph]]) -> None:
    """Let configs call the graphs that `load` returns `name`."""
    _LOADERS[name] = lambda _workspace: load()


def load_dataset(name: str, split: str, workspace: Path) -> GraphSet:
    """A registered set or a path. Generated sets are written under `workspace`."""
    if name in _LOADERS:
        return validate(GraphSet.of(_LOADERS[name](workspace), name))
    path = parse_source(name)[0]
    if not path.exists():
        hint = suggestion(name, [*_LOADERS, *map(str, path.parent.glob("*"))])
        raise InputError(f"{name}: no such file or registered data set{hint}")
    return read_graphs(name, split)


def _demo(split: str, workspace: Path) -> GraphSet:
    from sgg.formats.demo import demo_split  # keeps Pillow out of `sgg evaluate`

    return demo_split(split, workspace)


def _vg150(split: str, _workspace: Path) -> GraphSet:
    if not any(VG150_FOLDER.glob("*.h5")):
        raise InputError(
            f"{VG150_FOLDER.absolute()}: no VG-SGG.h5; data/README.md says what goes there"
        )
    return read_graphs(VG150_FOLDER, split)


_LOADERS |= {f"vg150_{split}": partial(_vg150, split) for split in SPLITS}
_LOADERS |= {f"demo_{split}": partial(_demo, split) for split in SPLITS}
