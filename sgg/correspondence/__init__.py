"""Dense flow and matchability between photos, learned from 3D-guided cycle consistency."""

from sgg.correspondence.transfer.photo_pairs import Transfer
from sgg.correspondence.transfer.warp import Warp

__all__ = ["Transfer", "Warp"]
