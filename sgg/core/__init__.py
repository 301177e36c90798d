"""The scene graph and what every other package shares."""

from sgg.core.errors import InputError
from sgg.core.graph import Extras, SceneGraph
from sgg.core.graph_set import GraphSet
from sgg.core.vocabulary import Vocabulary

__all__ = ["Extras", "GraphSet", "InputError", "SceneGraph", "Vocabulary"]
