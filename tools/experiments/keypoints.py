"""Keypoint graphs for the matching experiments."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import loadmat

from sgg.core.images import load_image
from sgg.matching import Graph
from sgg.matching.graphs import laplacian_similarity

WILLOW_SIDE = 256


def willow(folder: Path, count: int, seed: int) -> tuple[list[Image.Image], np.ndarray]:
    """A draw of one class's images, scaled to a square, and their keypoints [count, 10, 2]."""
    paths = sorted(path for path in folder.glob("*") if path.suffix in (".jpg", ".png"))
    if len(paths) < count:
        raise SystemExit(f"{folder}: needs {count} Willow images with their .mat files")
    images, points = [], []
    for index in np.random.default_rng(seed).permutation(len(paths))[:count]:
        image = load_image(paths[index])
        # Stored as (2, 10): a reshape in place of this transpose would leak the node order.
        points.append(
            loadmat(paths[index].with_suffix(".mat"))["pts_coord"].T * WILLOW_SIDE / image.size
        )
        images.append(image.resize((WILLOW_SIDE, WILLOW_SIDE)))
    return images, np.array(points)


def shuffled_graphs(
    points: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, list[Graph], np.ndarray]:
    """From points [m, n, 2] in one order: them shuffled, graphs, and the truth [m, m, n, n]."""
    orders = random.random(points.shape[:2]).argsort(axis=1)
    shuffled = np.take_along_axis(points, orders[..., None], axis=1)
    truth = orders[:, None, :, None] == orders[None, :, None, :]
    return shuffled, [Graph.from_points(own) for own in shuffled], truth.astype(np.float32)


def pair_affinity(first: Graph, second: Graph) -> np.ndarray:
    """The dense K that pygmtools needs."""
    ends = first.edges[:, None] + second.edges[None] * first.nodes
    matrix = np.zeros((first.nodes * second.nodes,) * 2, np.float32)
    features = np.asarray(first.edge_features)[:, None], np.asarray(second.edge_features)
    matrix[ends[..., 0], ends[..., 1]] = laplacian_similarity(*features)
    return matrix


def dense_affinity(graphs: list[Graph]) -> np.ndarray:
    return np.array([[pair_affinity(first, second) for second in graphs] for first in graphs])
