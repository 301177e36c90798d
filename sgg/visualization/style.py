"""The numbers and colours that tie a box in the photo to its node in the diagram."""

import colorsys

from sgg.core import SceneGraph
from sgg.core.errors import printable
from sgg.core.graph import NO_SCORE

MAX_LABEL_LENGTH = 60


def colour(row: int, brightness: float = 1) -> str:
    """Light enough for black text; golden-ratio steps keep neighbouring rows apart."""
    channels = colorsys.hsv_to_rgb(
        (0.08 + row * 0.618034) % 1, (0.62, 0.42, 0.52)[row % 3], brightness
    )
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


def shown(name: str) -> str:
    name = printable(name)
    return name if len(name) <= MAX_LABEL_LENGTH else f"{name[: MAX_LABEL_LENGTH - 3]}..."


def object_marks(graph: SceneGraph) -> list[int]:
    """What numbers and colours each object: its row or, after `sgg align`, its track."""
    rows = list(range(len(graph.boxes)))
    tracks = [graph.extras.objects.get(row, {}).get("track") for row in rows]
    usable = {track for track in tracks if type(track) is int and 0 <= track < 2**31}
    return tracks if len(usable) == len(rows) else rows  # type: ignore[return-value]


def object_captions(graph: SceneGraph) -> list[str]:
    names = map(shown, graph.label_names())
    return [f"{mark + 1} {name}" for mark, name in zip(object_marks(graph), names, strict=True)]


def with_score(caption: str, score: float, separator: str = " ") -> str:
    return caption if score == NO_SCORE else f"{caption}{separator}{score:.2f}"
