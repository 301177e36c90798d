"""Dense flow and matchability between photos, learned from 3D-guided cycle consistency."""

from sgg.correspondence.transfer import Transfer
from sgg.correspondence.warp import Warp

__all__ = ["Transfer", "Warp"]
