"""Chirality-equivariant layers (Yeh, Hu and Schwing 2019). docs/chirality.md is the guide."""

from sgg.chiral.linear import ChiralConv1d, ChiralLinear
from sgg.chiral.pointwise import ChiralActivation, ChiralBatchNorm1d, ChiralDropout
from sgg.chiral.recurrent import ChiralGRU, ChiralLSTM
from sgg.chiral.symmetry import Symmetry, chiral_transform

__all__ = [
    "ChiralActivation",
    "ChiralBatchNorm1d",
    "ChiralConv1d",
    "ChiralDropout",
    "ChiralGRU",
    "ChiralLSTM",
    "ChiralLinear",
    "Symmetry",
    "chiral_transform",
]
