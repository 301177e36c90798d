"""A binary field's arrays: building, checking and scoring them."""

import math
from numbers import Integral
from typing import NamedTuple

import numpy as np

from sgg.core import InputError
from sgg.core.boxes import Array
from sgg.matching.arrays import to_numpy

LIMIT = 2**30 - 1  # nodes, and edges: both directions of each edge are numbered in 31 bits


class Field(NamedTuple):
    """The user's arrays, uncopied, with their shapes checked."""

    node_pot: np.ndarray  # [n, 2]
    edge_pot: np.ndarray  # [e, 2, 2], indexed by the first end's state, then the second's
    edges: np.ndarray  # [e, 2]

    @classmethod
    def of(cls, node_pot: Array, edge_pot: Array = (), edges: Array = ()) -> "Field":
        field = cls(
            _rows("node_pot", node_pot, (2,), "biuf"),
            _rows("edge_pot", edge_pot, (2, 2), "biuf"),
            _rows("edges", edges, (2,), "iu"),
        )
        if len(field.edge_pot) != len(field.edges):
            raise InputError(
                f"edge_pot has {len(field.edge_pot)} rows and edges has {len(field.edges)}"
            )
        return field

    def node_logs(self, rows: slice = slice(0, None)) -> np.ndarray:
        return _logs("node_pot", self.node_pot, rows)

    def edge_logs(self, rows: slice = slice(0, None)) -> np.ndarray:
        return _logs("edge_pot", self.edge_pot, rows)

    def ends(self, rows: slice = slice(0, None)) -> np.ndarray:
        """The edges' nodes in one row. Edge k's two directions start at places 2k and 2k + 1."""
        ends, nodes = self.edges[rows], len(self.node_pot)
        if ends.size and not 0 <= ends.min() <= ends.max() < nodes:
            row = rows.start + ((ends < 0) | (ends >= nodes)).any(axis=1).argmax()
            raise InputError(
                f"edges[{row}] is {self.edges[row].tolist()}, but there are {nodes} nodes, "
                "numbered from 0"
            )
        return ends.astype(np.uint32, order="C").reshape(-1)


def lattice(*shape: int) -> np.ndarray:
    """The edges [e, 2] between neighbours along each axis, the last axis first.

    Nodes are numbered as `ravel` numbers an array of this shape.
    """
    if len(shape) == 1 and isinstance(shape[0], tuple | list):
        return lattice(*shape[0])
    if not shape or not all(isinstance(side, Integral) and side > 0 for side in shape):
        raise InputError(f"a lattice's sides must be positive integers, not {shape}")
    count = math.prod(map(int, shape))
    sizes = [count - count // side for side in shape]
    if sum(sizes) > LIMIT:
        raise InputError(f"a lattice of shape {shape} has more than {LIMIT:,} edges")
    nodes, edges = np.arange(count).reshape(shape), np.empty((sum(sizes), 2), np.int64)
    first = 0
    for axis in reversed(range(len(shape))):
        for end, part in enumerate([slice(None, -1), slice(1, None)]):
            ends = nodes[(slice(None),) * axis + (part,)]
            edges[first : first + sizes[axis], end].reshape(ends.shape)[...] = ends
        first += sizes[axis]
    return edges


def potts(coupling: Array) -> np.ndarray:
    """Edge potentials [e, 2, 2]: exp(coupling) for equal states, and 1 for different ones."""
    agree = np.exp(to_numpy(coupling), dtype=np.float64).reshape(-1)
    edge_pot = np.ones((len(agree), 2, 2))
    edge_pot[:, 0, 0] = edge_pot[:, 1, 1] = agree
    return edge_pot


def energy(states: Array, node_pot: Array, edge_pot: Array, edges: Array) -> float:
    """Minus the log of the states' product of potentials: infinite if they are impossible."""
    field, given = Field.of(node_pot, edge_pot, edges), to_numpy(states)
    if given.shape != (len(field.node_pot),) or not np.isin(given, [0, 1]).all():
        raise InputError(f"states must be {len(field.node_pot)} numbers, each 0 or 1")
    chosen = given.astype(np.intp)
    first, second = chosen[field.ends()].reshape(-1, 2).T
    nodes = field.node_logs()[np.arange(len(chosen)), chosen]
    return -float(nodes.sum() + field.edge_logs()[np.arange(len(first)), first, second].sum())


def _rows(name: str, given: Array, shape: tuple[int, ...], kinds: str) -> np.ndarray:
    expected = f"{name} must have shape (rows, {', '.join(map(str, shape))})"
    try:
        array = to_numpy(given)
    except ValueError as error:
        raise InputError(f"{expected}, but its rows differ in length") from error
    if array.shape[:1] == (0,):
        return np.empty((0, *shape), np.int64)
    if array.shape[1:] != shape:
        raise InputError(f"{expected}, not {array.shape}")
    if array.dtype.kind not in kinds:
        numbers = "real numbers" if "f" in kinds else "integers"
        raise InputError(f"{name} must hold {numbers}, not {array.dtype}")
    if len(array) > LIMIT:
        raise InputError(f"{name} has {len(array):,} rows; the limit is {LIMIT:,}")
    return array


def _logs(name: str, potentials: np.ndarray, rows: slice) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(potentials[rows], dtype=np.float64, order="C")
    if not logs.max(initial=0) < np.inf:
        row = rows.start + np.argwhere(~(logs < np.inf))[0, 0]
        raise InputError(
            f"{name}[{row}] is {potentials[row].tolist()}; "
            "potentials must be finite and not negative"
        )
    return logs
