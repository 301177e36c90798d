"""The names that a config's `DATASETS` keys may use in place of paths."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from sgg.core import GraphSet, InputError, SceneGraph
from sgg.core.errors import suggestion
from sgg.core.files import StrPath
from sgg.core.graph import SPLITS
from sgg.core.validation import validate
from sgg.formats.sources import parse_source, read_graphs

VG150_FOLDER = Path("data/vg")
_VG150_SPLITS = {f"vg150_{split}": split for split in SPLITS}
_LOADERS: dict[str, Callable[[Path], Iterable[SceneGraph]]] = {}


def register_dataset(name: str, load: Callable[[], Iterable[SceneGraph]]) -> None:
    """Let configs call the graphs that `load` returns `name`."""
    _LOADERS[name] = lambda _workspace: load()


def load_dataset(name: str, split: str, workspace: Path, images: StrPath | None = None) -> GraphSet:
    """A registered set or a path. Generated sets are written under `workspace`.

    `images` is the folder of a path's or VG150's photos, if they are not where it says.
    """
    if name in _LOADERS:
        return validate(GraphSet.of(_LOADERS[name](workspace), name))
    if name in _VG150_SPLITS:
        return _vg150(_VG150_SPLITS[name], images)
    path = parse_source(name)[0]
    if not path.exists():
        hint = suggestion(name, [*_LOADERS, *_VG150_SPLITS, *map(str, path.parent.glob("*"))])
        raise InputError(f"{name}: no such file or registered data set{hint}")
    return read_graphs(name, split, images)


def _demo(split: str, workspace: Path) -> GraphSet:
    from sgg.formats.demo import demo_split  # keeps Pillow out of `sgg evaluate`

    return demo_split(split, workspace)


def _vg150(split: str, images: StrPath | None) -> GraphSet:
    if not any(VG150_FOLDER.glob("*.h5")):
        raise InputError(
            f"{VG150_FOLDER.absolute()}: no VG-SGG.h5; data/README.md says what goes there"
        )
    return read_graphs(VG150_FOLDER, split, images)


_LOADERS |= {f"demo_{split}": partial(_demo, split) for split in SPLITS}
