"""Named parts that a plug-in can add to."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

from sgg.core.errors import InputError, suggestion

Part = TypeVar("Part")


class Registry(dict[str, Part]):
    """A dictionary that explains a missing name and refuses a repeated one.

    Args:
        kind: what it holds, as a message would say it, such as "relation head".
    """

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind

    def register(self, name: str) -> Callable[[Part], Part]:
        """Use it as a decorator, or as `register("name")(part)`."""

        def add(part: Part) -> Part:
            if name in self:
                raise InputError(f"a {self.kind} named {name!r} is already registered")
            self[name] = part
            return part

        return add

    def __missing__(self, name: str) -> Part:
        hint = suggestion(name, self) or f"; choose from {', '.join(self)}."
        raise InputError(
            f"unknown {self.kind} {name!r}{hint} If it is your own, add --plugin FILE.py"
        )


def load_plugin(name: str) -> None:
    """Import a user's file, once. It can import the files beside it, and loader workers can too."""
    path = Path(name).expanduser().resolve()
    if path.suffix != ".py" or not path.is_file():
        raise InputError(f"--plugin {name}: no such Python file")
    sys.path += [str(path.parent)] * (str(path.parent) not in sys.path)
    taken = find_spec(path.stem) if "." not in path.stem else None
    if taken is None or Path(taken.origin or "").resolve() != path:
        raise InputError(f"--plugin {name}: Python cannot import it under that name; rename it")
    import_module(path.stem)
