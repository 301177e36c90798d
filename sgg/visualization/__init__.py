"""All drawing."""

from sgg.visualization.diagram import diagram, require_graphviz
from sgg.visualization.gallery import Gallery
from sgg.visualization.matchings import draw_matching
from sgg.visualization.overlay import overlay
from sgg.visualization.pictures import side_by_side

__all__ = [
    "Gallery",
    "diagram",
    "draw_matching",
    "overlay",
    "require_graphviz",
    "side_by_side",
]
