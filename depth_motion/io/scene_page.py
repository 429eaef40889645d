"""Writes a scene as one web page that needs no network: a cloud, cameras and what moves."""

import base64
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, UInt8

from depth_motion.errors import UserError
from depth_motion.io import files
from depth_motion.io.reconstruction import Poses

Points = Float[np.ndarray, "points 3"]
Cloud = tuple[Points, UInt8[np.ndarray, "points 3"]]  # Places in the world, and colours.

# These keep a page under 20 MB. Whatever exceeds them is thinned out evenly.
MOST_STATIC_POINTS = 450_000
MOST_MOVING_POINTS = 450_000  # Over all times.
MOST_MOVING_TIMES = 300
MOST_CAMERAS = 3_000

_TEMPLATE = Path(__file__).with_suffix(".html")
_VERTEX = np.dtype([("place", "<f4", 3), ("colour", "u1", 3), ("spacing", "u1")])
_NEIGHBOURS = 6  # A point is drawn as wide as the distance to the furthest of so many.


def write_page(
    path: Path,
    *,
    static: Cloud,
    moving: Sequence[Cloud] = (),
    world_from_camera: Poses,
    times: Sequence[float] | Float[np.ndarray, " n"],
    intrinsics: Float[np.ndarray, "4"],
    size: tuple[int, int],
    title: str,
    caption: str,
) -> None:
    """`times`, in seconds, and `moving`, if given, have an entry for each pose.

    Only the entries of `moving` that are shown are read, so it may load them as it is asked.
    `size` is the (height, width) of the intrinsics. Points that are not finite are left out.
    """
    count = len(world_from_camera)
    if not count or len(times) != count or len(moving) not in (0, count):
        raise UserError(
            f"A page needs at least one pose, each with its time and moving points; it got {count} "
            f"poses, {len(times)} times and {len(moving)} sets of moving points."
        )
    if not all(np.isfinite(x).all() for x in (world_from_camera, times, intrinsics)):
        raise UserError(
            "A page needs finite intrinsics, and a finite pose and time for each frame."
        )
    frames = _evenly(count, MOST_CAMERAS)
    keys = _evenly(len(frames), MOST_MOVING_TIMES if len(moving) else 0)
    clouds = [_thinned(static, MOST_STATIC_POINTS)]
    clouds += [_thinned(moving[frames[key]], MOST_MOVING_POINTS // len(keys)) for key in keys]

    poses = np.asarray(world_from_camera, np.float64)[frames]
    page_from_world, radius = _framing(max(clouds, key=lambda cloud: len(cloud[0]))[0], poses)
    poses = page_from_world @ poses
    poses[:, :3, :3] /= np.linalg.norm(page_from_world[0, :3])
    vertices = np.concatenate([_vertices(cloud, page_from_world) for cloud in clouds])
    scene = {
        "title": title,
        "caption": caption,
        "radius": radius,
        "times": np.round(np.asarray(times, np.float64)[frames] - times[0], 4).tolist(),
        "frames": frames.tolist(),
        "poses": poses[:, :3].mT.round(5).tolist(),  # Three axes and the centre.
        "corners": _corners(intrinsics, size),
        "movingAt": keys.tolist(),
        "ends": np.cumsum([len(points) for points, _ in clouds]).tolist(),
        "vertices": base64.b64encode(vertices.tobytes()).decode(),
    }
    with files.replacing(path) as partial:
        partial.write_text(_page(scene), encoding="utf-8")


def _page(scene: dict[str, Any]) -> str:
    # With no "<" in it, no text can end the script element that holds it.
    data = json.dumps(scene, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return _TEMPLATE.read_text(encoding="utf-8").replace("SCENE_AS_JSON", data)


def _evenly(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _thinned(cloud: Cloud, most: int) -> Cloud:
    points, colours = cloud
    kept = np.flatnonzero(np.isfinite(points).all(1))
    if len(kept) > most:  # At random, since every nth pixel of an image makes stripes.
        kept = np.sort(np.random.default_rng(0).choice(kept, most, replace=False))
    return np.asarray(points[kept], np.float64), colours[kept]


def _framing(points: Points, poses: Poses) -> tuple[Float[np.ndarray, "4 4"], float]:
    """A similarity into the page's axes, and the radius around its origin that is first shown.

    There y is the cameras' usual down, z the first one's heading, and 1 the points' usual distance
    from the cameras. Points much further than that, such as the sky's, have no say.
    """
    from scipy.spatial import KDTree
    from scipy.spatial.transform import Rotation

    centres, points = poses[:, :3, 3], points[_evenly(len(points), 20_000)]
    # The first camera counts a little more, so that opposite ones do not cancel.
    down = poses[:, :3, 1].sum(0) + 0.1 * poses[0, :3, 1]
    level, _ = Rotation.align_vectors(np.eye(3)[1:], [down, poses[0, :3, 2]], weights=[np.inf, 1])
    distances = KDTree(centres[_evenly(len(centres), 100)]).query(points)[0]
    unit = float(np.median(distances) if len(points) else np.ptp(centres, axis=0).max()) or 1.0
    near, shown = level.apply(points[distances < 3 * unit]), level.apply(centres)
    if len(near):
        shown = np.vstack([shown, np.percentile(near, [3, 97], axis=0)])
    low, high = shown.min(0), shown.max(0)
    page_from_world = np.eye(4)
    page_from_world[:3] = np.column_stack([level.as_matrix(), -(low + high) / 2]) / unit
    return page_from_world, max(float(np.linalg.norm(high - low)) / (2 * unit), 0.5)


def _vertices(cloud: Cloud, page_from_world: Float[np.ndarray, "4 4"]) -> np.ndarray:
    from scipy.spatial import KDTree

    points, colours = cloud
    places = (points @ page_from_world[:3, :3].T + page_from_world[:3, 3]).clip(-1e9, 1e9)
    # Copies of a point, as a still camera gives, would hide its neighbours and stall the search.
    distinct, which = np.unique(places, axis=0, return_inverse=True)
    tree = KDTree(distinct, balanced_tree=False)
    spacing = tree.query(distinct, [_NEIGHBOURS + 1])[0][which, 0]
    vertices = np.empty(len(places), _VERTEX)
    vertices["place"], vertices["colour"] = places, colours
    # The page's vertex shader undoes this.
    vertices["spacing"] = np.rint(16 * np.log2(spacing.clip(2**-14, 2**1.9)) + 224)
    return vertices


def _corners(intrinsics: Float[np.ndarray, "4"], size: tuple[int, int]) -> list[list[float]]:
    """The rays through the image's corners, clockwise from the top left."""
    fx, fy, cx, cy = map(float, intrinsics)
    left, right = (-0.5 - cx) / fx, (size[1] - 0.5 - cx) / fx
    top, bottom = (-0.5 - cy) / fy, (size[0] - 0.5 - cy) / fy
    return [[left, top, 1], [right, top, 1], [right, bottom, 1], [left, bottom, 1]]
