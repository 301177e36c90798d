"""Dense flow and matchability between photos, learned from 3D-guided cycle consistency."""

from sgg.correspondence.transfer.transfer import Transfer
from sgg.correspondence.transfer.warp import Warp

__all__ = ["Transfer", "Warp"]
