"""What a page and its files call a graph. They get passed around, so a name must tell neither
where its maker keeps things nor the token in an address."""

import re
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from sgg.core import SceneGraph
from sgg.core.errors import printable

ADDRESS = re.compile(r"\w\w://[^/?#]*(?P<path>[^?#]*)|data:\w+/.*", re.IGNORECASE)
PARAMETERS = re.compile(r"[?#;&][\w.-]+=.*", re.DOTALL)
# A path from a root, a drive, a variable or a login, or one that passes a parent or home folder.
LOCATED = re.compile(r"^(/|~|\$|[a-z]:/|[^/]*[@%][^/]*/)|(^|/)(\.\.|home|users)/", re.IGNORECASE)


def public_name(text: str) -> str:
    """An address, or a path that says where it is, as its file's name. Other text stays."""
    text = PARAMETERS.sub("", text)
    path = text.replace("\\", "/")
    if address := ADDRESS.search(path):
        path = "/" + unquote(address["path"] or "").replace("\\", "/")
    if "/" in path and LOCATED.search(path):
        return PurePosixPath(path).name
    return text


def public_text(sentence: str) -> str:
    """With each word or quotation as its `public_name`."""
    parts = r"(?<=(?<!\w)')[^']+(?=')|[^\s'\"(]+"
    return re.sub(parts, lambda part: public_name(part[0]), sentence)


def public_title(source: Path) -> str:
    """A home folder is named after its owner."""
    return "Scene graphs" if source.resolve() == Path.home().resolve() else source.resolve().name


class Names:
    """Each graph's file name and title, from its id. The same ids in turn get the same names."""

    def __init__(self) -> None:
        self.used: set[str] = set()

    def __call__(self, graph: SceneGraph) -> tuple[str, str]:
        """The name is safe, and distinct even where letter case does not count."""
        number, title = len(self.used) + 1, public_name(graph.id)
        stem = PurePosixPath(title.replace("\\", "/")).name
        stem = re.sub(r"\.(jpe?g|png|webp|gif|bmp|tiff?)$", "", stem, flags=re.IGNORECASE)
        name = first_choice = re.sub(r"[^\w-]+", "_", stem)[:56] or str(number)
        while name.casefold() in self.used:
            name += f"-{number}"
        self.used.add(name.casefold())
        if title != graph.id and name != first_choice:
            title += f" ({number})"
        return name, printable(title) or name
