"""The photos that a config names, and the quartets made from them."""

from dataclasses import dataclass
from pathlib import Path

from detectron2.config import CfgNode
from PIL import Image

from sgg.core import InputError
from sgg.core.images import load_image
from sgg.core.vocabulary import canonical
from sgg.correspondence.data import keypoints, meshes
from sgg.correspondence.data.file_lists import list_files
from sgg.correspondence.data.keypoints import Keypoints, read_keypoints
from sgg.correspondence.data.quartets import Quartets
from sgg.correspondence.data.retrieval import retrieve
from sgg.formats import photos

KEPT_SIDE = 512  # pixels of the longer side; no network here looks closer
MAX_PHOTOS, MAX_SCORED, MAX_MESHES = 5_000, 200, 200


@dataclass
class ScoringSet:
    """Photos with their true keypoints."""

    photos: list[Image.Image]
    keypoints: list[Keypoints]  # in pixels of `photos`


def _files(cfg: CfgNode, key: str, suffixes: tuple[str, ...], noun: str, most: int) -> list[Path]:
    if not cfg.DATASETS[key]:
        raise InputError(f"DATASETS.{key} is not set")
    try:
        paths = list_files(cfg.DATASETS[key], suffixes, noun)
    except InputError as error:
        raise InputError(f"DATASETS.{key}: {error}") from error
    if len(paths) > most:
        raise InputError(f"DATASETS.{key}: {len(paths):,} files; the limit is {most:,}")
    return paths


def _reduced(photo: Image.Image) -> Image.Image:
    photo.thumbnail((KEPT_SIDE, KEPT_SIDE))
    return photo


def training_photos(cfg: CfgNode) -> list[Image.Image]:
    """Only pixels: training never opens a keypoint file."""
    paths = _files(cfg, "TRAIN", photos.SUFFIXES, "photo", MAX_PHOTOS)
    return [_reduced(load_image(path)) for path in paths]


def models(cfg: CfgNode) -> list[meshes.Mesh]:
    return list(map(meshes.load_mesh, _files(cfg, "MESHES", meshes.SUFFIXES, "mesh", MAX_MESHES)))


def scoring_set(cfg: CfgNode, key: str, limit: int | None = None) -> ScoringSet:
    """Photos with a keypoint file of the same name beside each. Keypoints pair up by name."""
    found = ScoringSet([], [])
    for path in _files(cfg, key, photos.SUFFIXES, "photo", MAX_SCORED)[:limit]:
        beside = next(filter(Path.exists, map(path.with_suffix, keypoints.SUFFIXES)), None)
        if beside is None:
            raise InputError(
                f"{path}: no {path.stem}.csv or .mat with its keypoints, which DATASETS.{key} "
                f'needs; to go without, pass DATASETS.{key} ""'
            )
        photo = load_image(path)
        size = photo.size
        names, xy = read_keypoints(beside, size)
        names = list(map(canonical, names))
        if len(set(names)) < len(names):
            raise InputError(f"{beside}: two keypoints have one name, so they cannot be scored")
        found.photos.append(_reduced(photo))
        found.keypoints.append(Keypoints(names, xy * photo.size / size))
    every_name = [name for one in found.keypoints for name in one.names]
    if len(set(every_name)) == len(every_name):
        raise InputError(f"DATASETS.{key}: needs two photos that share a keypoint's name")
    return found


def build_quartets(
    cfg: CfgNode, pictures: list[Image.Image], shapes: list[meshes.Mesh], size: int
) -> Quartets:
    search = cfg.RETRIEVAL
    return Quartets(
        pictures,
        shapes,
        retrieve(pictures, shapes, search.ELEVATIONS, search.STRETCHES, search.SAME_SIDE),
        size,
        max_turn=cfg.QUARTETS.MAX_TURN,
        models_per_pair=cfg.QUARTETS.MODELS_PER_PAIR,
        variants=cfg.QUARTETS.VARIANTS,
        cut_out=cfg.QUARTETS.CUT_OUT,
        mirror=cfg.INPUT.RANDOM_FLIP == "horizontal",
        third_photo=cfg.LOSS.THREE_CYCLE > 0,
    )
