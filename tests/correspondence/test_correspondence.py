"""The renderer, retrieval, composition and the losses, on generated meshes."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from toy_objects import toy, toy_mesh

from sgg.core import InputError
from sgg.correspondence.data.appearance import shade, warp_affine
from sgg.correspondence.data.camera import affine, bounds, camera, project
from sgg.correspondence.data.keypoints import Keypoints
from sgg.correspondence.data.meshes import load_mesh
from sgg.correspondence.data.quartets import Quartets
from sgg.correspondence.data.render import render, true_flow
from sgg.correspondence.data.retrieval import Pose, retrieve
from sgg.correspondence.flow import classical_flow, compose, follow
from sgg.correspondence.flow_metrics import keypoint_scores
from sgg.correspondence.modeling.losses import PATHS, cycle_loss, flow_losses
from sgg.correspondence.modeling.matching_network import _affine_fit
from sgg.correspondence.transfer.warp import Warp


def first_hits(mesh, matrix, points):
    """Brute force: where rays from the camera through `points` first meet any triangle.

    In units of the distance to each point.
    """
    eye = -np.linalg.solve(matrix[:, :3], matrix[:, 3])
    nearest = np.full(len(points), np.inf)
    for a, b, c in mesh.vertices[mesh.faces]:
        system = np.stack(np.broadcast_arrays(b - a, c - a, eye - points), axis=2)
        u, v, t = np.linalg.solve(system, (eye - a)[None, :, None])[..., 0].T
        inside = (np.minimum(u, v) > -1e-6) & (u + v < 1 + 1e-6)
        nearest = np.where(inside, np.minimum(nearest, t), nearest)
    return nearest


def two_views(seed, size=128):
    random, mesh = np.random.default_rng(seed), toy_mesh(seed)
    start = random.uniform(0, 360)
    cameras = [camera(mesh.extents, start + turn, random.uniform(5, 30)) for turn in (0, 70)]
    return mesh, *(render(mesh, one, size) for one in cameras)


@pytest.mark.parametrize("seed", range(4))
def test_rendered_flow_agrees_with_projected_vertices(seed):
    mesh, source, target = two_views(seed)
    # Just inside each triangle's corners, so that the pixel there can show that triangle.
    corners = mesh.vertices[mesh.faces]
    near = (0.7 * corners + 0.3 * corners.mean(axis=1, keepdims=True)).reshape(-1, 3)
    checked = 0
    for index in np.flatnonzero(first_hits(mesh, source.camera, near) > 1 - 1e-6)[::3]:
        (start,), (end,) = (project(v.camera, near[[index]])[0] * 128 for v in (source, target))
        # Nudge the picture so that the point lies exactly on a pixel's centre.
        x, y = start.astype(int)
        nudged = affine(1, ([x + 0.5, y + 0.5] - start) / 128) @ source.camera
        flow, _ = true_flow(render(mesh, nudged, 128), target.camera)
        assert flow[:, y, x] == pytest.approx(end - [x + 0.5, y + 0.5], abs=0.01)
        checked += 1
    assert checked >= 5


@pytest.mark.parametrize("seed", range(4))
def test_visibility_agrees_with_ray_casting(seed):
    mesh, source, target = two_views(seed)
    points = source.points()
    assert np.allclose(first_hits(mesh, source.camera, points), 1, atol=1e-3)
    visible = first_hits(mesh, target.camera, points) > 1 - 1e-4
    _, matchable = true_flow(source, target.camera)
    assert 0.05 < visible.mean() < 0.95
    assert (matchable[source.mask] == visible).mean() > 0.998
    assert not matchable[~source.mask].any()


def test_a_point_that_leaves_the_picture_is_not_matchable():
    mesh, source, _ = two_views(0)
    flow, matchable = true_flow(source, affine(1, (0.5, 0)) @ source.camera)
    assert np.allclose(flow[:, source.mask].T, [64, 0], atol=1e-3)
    assert source.mask[:, 64:].any() and not matchable[:, 64:].any()
    assert (matchable[:, :64] == source.mask[:, :64]).all()


def test_y_is_up_and_azimuth_0_faces_plus_z():
    places, depths = project(camera(np.ones(3), 0, 0), np.eye(3) / 2)
    assert places[0, 0] > 0.5 and places[1, 1] < 0.5 and depths[2] < 1


def affine_flow(matrix, height=24, width=40):
    places = np.mgrid[:height, :width][::-1] + 0.5
    ends = np.einsum("ij,jhw->ihw", matrix[:2, :2], places) + matrix[:2, 2, None, None]
    return torch.from_numpy(ends - places)[None]


@pytest.mark.parametrize("seed", range(5))
def test_composition_agrees_with_composed_affine_maps(seed):
    random = np.random.default_rng(seed)
    maps = [
        np.eye(3) + random.normal(0, [0.03, 0.03, 0.6], (3, 3)) * [[1], [1], [0]] for _ in "abc"
    ]
    composed = compose(*map(affine_flow, maps))
    middle = ..., slice(8, 16), slice(10, 30)  # whose paths stay inside the picture
    assert torch.allclose(composed[middle], affine_flow(maps[2] @ maps[1] @ maps[0])[middle])


def test_composition_has_the_right_gradient():
    torch.manual_seed(0)
    legs = [torch.randn(1, 2, 4, 5, dtype=torch.float64, requires_grad=True) for _ in range(3)]
    assert torch.autograd.gradcheck(compose, legs)


def test_a_zero_flow_satisfies_the_real_only_cycles_but_not_the_anchored_one():
    _, source, target = two_views(1)
    truth, matchable = (torch.from_numpy(x)[None] for x in true_flow(source, target.camera))
    flows = {leg: torch.zeros_like(truth) for path in PATHS.values() for leg in pairwise(path)}
    known = truth, matchable, torch.from_numpy(source.mask)[None]
    losses = flow_losses(PATHS, flows, *known)
    assert losses["two_cycle"] == losses["three_cycle"] == 0
    expected = truth[0][:, matchable[0]].square().sum(dim=0).clamp(max=225).mean()
    assert losses["four_cycle"] == pytest.approx(expected.item(), rel=1e-4) and expected > 20
    losses = flow_losses(PATHS, flows | {("r1", "r2"): truth}, *known)
    assert losses["four_cycle"] < 1e-4 and min(losses["two_cycle"], losses["three_cycle"]) > 20


def test_the_cycle_loss_on_a_worked_example():
    flow = torch.tensor([[3.0, 30, 100], [4, 0, 0]]).view(1, 2, 1, 3)
    assert cycle_loss([flow], 0.0, torch.tensor([[[1, 1, 0]]])) == (25 + 225) / 2


def test_the_affine_fit_recovers_a_shift():
    places = torch.cartesian_prod(*[torch.linspace(-1, 1, 9)] * 2)
    shift = torch.tensor([0.25, -0.5])
    matches = (torch.cdist(places + shift, places) < 0.01).float()
    assert torch.allclose(_affine_fit(matches[None], places)[0], places + shift, atol=0.01)


def test_classical_flow_follows_a_shift():
    noise = np.random.default_rng(0).integers(256, size=(24, 24, 3), dtype=np.uint8)
    picture = np.asarray(Image.fromarray(noise).resize((128, 128)))
    flow = classical_flow(picture, np.roll(picture, (-2, 3), axis=(0, 1)))
    assert np.median(flow, axis=(1, 2)) == pytest.approx([3, -2], abs=0.3)


def test_a_photo_moves_as_its_camera_does():
    photo = np.zeros((160, 160, 3), np.uint8)
    photo[40:60, 100:120] = 255
    motion = np.array([[-0.9, 0.1, 0.95], [0.05, 1.2, 0.1], [0, 0, 1]])
    weights = warp_affine(photo, motion, 128)[..., 0]
    centre = ((np.mgrid[:128, :128][::-1] + 0.5) * weights).sum(axis=(1, 2)) / weights.sum()
    assert centre == pytest.approx(128 * (motion @ [110 / 160, 50 / 160, 1])[:2], abs=0.1)


def photo_of(mesh, azimuth, zoom=1.0, shift=(0, 0)):
    matrix = affine(zoom, shift) @ camera(mesh.extents, azimuth, 10)
    pixels = shade(render(mesh, matrix, 160), mesh.colours)
    return Image.fromarray((pixels * 255).astype(np.uint8)), matrix


@pytest.mark.parametrize(
    ("same_side", "azimuths"), [(True, (48, 96, 132)), (False, (60, 264, 300))]
)
def test_retrieval_finds_the_model_and_pose(same_side, azimuths):
    meshes = [toy_mesh(0), toy_mesh(3)]
    shown = [0, 1, 0]
    photos, cameras = zip(
        *(photo_of(meshes[m], a, 1.1, (-0.1, 0)) for m, a in zip(shown, azimuths, strict=True)),
        strict=True,
    )
    poses = retrieve(list(photos), meshes, (10,), (1,), same_side)
    for pose, model, azimuth, matrix in zip(poses, shown, azimuths, cameras, strict=True):
        assert abs(pose.azimuth - azimuth) <= 12 and pose.model_scores.argmax() == model
        found, true = (bounds(one, meshes[model].vertices) for one in (pose.camera, matrix))
        assert np.allclose(found, true, atol=0.1)


def test_a_quartets_photos_move_as_its_renderings_do(monkeypatch):
    """Were the poses exact, the true flow would carry r2 onto r1. Far poses never pair."""
    monkeypatch.setattr(
        "sgg.correspondence.data.appearance.jitter_colours", lambda x, _: (x * 255).astype(np.uint8)
    )
    mesh, azimuths = toy_mesh(0), (60, 90, 270)
    photos, cameras = zip(*(photo_of(mesh, azimuth) for azimuth in azimuths), strict=True)
    poses = [Pose(c, a, 0, np.zeros(1)) for c, a in zip(cameras, azimuths, strict=True)]
    quartets = Quartets(list(photos), [mesh], poses, cut_out=0)
    in_a_worker = pickle.loads(pickle.dumps(quartets))  # as on macOS, which does not fork
    for seed in range(9):
        quartet = quartets((seed % 3, seed))
        r1, r2 = (
            torch.from_numpy(quartet.pictures[r]).permute(2, 0, 1) / 255 for r in ("r1", "r2")
        )
        pulled = follow(torch.from_numpy(quartet.flow)[None], r2[None])[0]
        assert quartet.matchable.sum() > quartet.foreground.sum() / 2
        assert ((pulled - r1).abs().amax(dim=0)[quartet.matchable] < 0.1).float().mean() > 0.75
        again = in_a_worker((seed % 3, seed))
        assert all((again.pictures[role] == x).all() for role, x in quartet.pictures.items())


def test_pck_on_a_worked_example():
    first = Keypoints(["a", "b", "c"], np.array([[10.0, 10], [50, 50], [90, 90]]))
    second = Keypoints(["b", "a"], np.array([[100.0, 61], [39, 10]]))
    sizes = [(100, 100), (200, 100)]

    def still(i, j):
        return Warp(np.zeros((2, 8, 8)), np.ones((8, 8)), sizes[i], sizes[j])

    # a is 0.095 of a side away, b is 0.11, and c has no partner.
    assert keypoint_scores([first, second], still) == {"PCK": 50, "kept": 100, "PCK of kept": 50}


@pytest.mark.parametrize("suffix", ["obj", "ply", "glb", "STL", "off"])
def test_meshes_load_from_each_format(suffix, tmp_path):
    toy(0).export(path := tmp_path / f"toy.{suffix}", suffix.lower())
    loaded, made = load_mesh(path), toy_mesh(0)
    assert np.allclose(loaded.vertices[loaded.faces], made.vertices[made.faces], atol=1e-5)
    assert suffix in ("STL", "off") or np.allclose(loaded.colours, made.colours, atol=0.01)


def test_a_mesh_as_people_save_it(tmp_path):
    (tmp_path / "red.mtl").write_text("newmtl red\nKd 1 0 0\n")
    text = "mtllib red.mtl\n\nv 0 0 0\nv 2 0 0\nv 2 1 0\nv 0 1 0\nv 9 9 9\nusemtl red\nf 1 2 3 4\n"
    (tmp_path / "é.obj").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    mesh = load_mesh(tmp_path / "é.obj")
    assert mesh.extents == pytest.approx([1, 0.5, 0.001]) and len(mesh.faces) == 2
    assert np.allclose(mesh.colours, [1, 0, 0])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.obj", b""),
        ("a.obj", b"not a mesh"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\n"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 9\n"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 nan 0\nf 1 2 3\n"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3\n"),
        ("a.ply", trimesh.creation.box().export(file_type="ply")[:-40]),
        ("a.glb", bytes(range(256))),
        ("a.txt", b"v 0 0 0"),
    ],
    ids=["empty", "words", "no faces", "index", "nan", "flat", "cut off", "noise", "suffix"],
)
def test_a_broken_mesh_is_named(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: "):
        load_mesh(tmp_path / name)
