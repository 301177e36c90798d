"""Binary Markov random fields. docs/graph-cuts.md is the guide."""

from sgg.mrf.decoding import graph_cut, icm, independent
from sgg.mrf.field import energy, lattice, potts

__all__ = ["energy", "graph_cut", "icm", "independent", "lattice", "potts"]
