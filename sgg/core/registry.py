"""Named parts that a plug-in can add to."""

from collections.abc import Callable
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
