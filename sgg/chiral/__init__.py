"""Chirality-equivariant layers (Yeh, Hu and Schwing 2019). docs/chirality.md is the guide."""

from sgg.chiral.linear import ChiralLinear
from sgg.chiral.symmetry import Symmetry, chiral_transform

__all__ = ["ChiralLinear", "Symmetry", "chiral_transform"]
