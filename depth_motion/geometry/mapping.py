"""Placing keyframes one after another, and adjusting them as they come.

An essential matrix fits a camera that only turns, and takes whatever moves for the scene. So a
camera is held to its centre until a rotation fails to explain most of the picture.
"""

import cv2
import numpy as np
from jaxtyping import Float

from depth_motion.geometry import bundle_adjustment as bundle
from depth_motion.geometry import two_view
from depth_motion.geometry.bundle_adjustment import Lens, Prior, Scene
from depth_motion.geometry.optical_flow import Points
from depth_motion.geometry.tracks import Block, Indices, Tracks
from depth_motion.geometry.two_view import FEWEST_MATCHES

_WINDOW = 6  # Keyframes that are adjusted after each new one.
_WIDE_WINDOW = 100  # And now and then, with the lens.
_LEAST_PARALLAX = 3.0  # Pixels, from which depth is believed.
_BLOCK = 512  # Tracks.


def place_keyframes(keys: Tracks, prior: Prior, is_wary: bool) -> Scene:
    """From tracks that hold keyframes alone. The first is the world's origin.

    If `is_wary`, the camera only turns as long as some lens, or things that move, explain the rest.
    """
    count, anchors = len(keys.ids), keys.spans()[0]
    scene = Scene(
        np.tile(np.eye(3), (count, 1, 1)), np.zeros((count, 3)), np.ones(count, bool),
        np.zeros((len(anchors), 3)), anchors, prior.lens,
    )  # fmt: skip
    usual, widen_at = 1.0, _WINDOW
    _start_points(scene, keys, 0, usual)
    for frame in range(1, count):
        _place(scene, keys, frame, usual, prior if is_wary else None)
        _start_points(scene, keys, frame, usual)
        if frame == widen_at:
            free = np.arange(max(1, frame - _WIDE_WINDOW), frame + 1)
            scene = bundle.adjust(scene, blocks(scene, keys, free), free, 6, prior)[0]
            widen_at += min(frame, _WIDE_WINDOW) // 2
        else:
            free = np.arange(max(1, frame - _WINDOW + 1), frame + 1)
            scene = bundle.adjust(scene, blocks(scene, keys, free), free, 2)[0]
        ids = _carried(scene, keys, frame)
        if len(_with_depth(scene, ids, frame)) >= max(FEWEST_MATCHES, len(ids) / 2):
            usual = float(np.median(scene.points[ids, 2]))
    return scene


def blocks(scene: Scene, keys: Tracks, frames: Indices) -> list[Block]:
    """All that is seen, up to the last of `frames`, of their tracks."""
    ids, counts = np.unique(np.concatenate([keys.ids[i] for i in frames]), return_counts=True)
    last = np.maximum(scene.anchors[ids], frames[0]) + counts - 1
    kept = last > scene.anchors[ids]
    ids, last = ids[kept], last[kept]
    first = scene.anchors[ids]
    found = []
    # Tracks of like start and length fill a table well.
    stride = np.where(last - first < 8, 8, 32)
    for group in _groups(first // stride * 64 + stride):
        for part in np.array_split(group, -(-len(group) // _BLOCK)):
            rows = np.arange(first[part].min(), last[part].max() + 1)
            found.append(keys.block(rows, ids[part]))
    return found


def _rays(lens: Lens, pixels: Points) -> Points:
    """The x and y of what pixels see at depth 1."""
    distorted = undone = (pixels - lens.intrinsics[2:]) / lens.intrinsics[:2]
    for _ in range(8):
        undone = distorted / (1 + lens.k1 * np.square(undone).sum(1, keepdims=True)).clip(0.5)
    return undone


def _directions(scene: Scene, ids: Indices) -> Float[np.ndarray, "ids 3"]:
    """From each anchor's centre to depth 1 on its point's ray, in the world's axes."""
    return np.vecmat(_lifted(scene.points[ids, :2]), scene.rotations[scene.anchors[ids]])


def positions(scene: Scene, ids: Indices) -> Float[np.ndarray, "ids 3"]:
    """In the world, of points that are not at infinity."""
    return scene.centres[scene.anchors[ids]] + _directions(scene, ids) / scene.points[ids, 2:]


def parallax(scene: Scene, ids: Indices, frames: Indices | int) -> Float[np.ndarray, "ids"]:
    """The angle at each point between its anchor and a frame, in radians."""
    one = _directions(scene, ids)
    baselines = scene.centres[scene.anchors[ids]] - scene.centres[frames]
    other = one + scene.points[ids, 2:] * baselines
    return np.arctan2(np.linalg.norm(np.cross(one, other), axis=1), np.vecdot(one, other))


def _groups(labels: Indices) -> list[Indices]:
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.unique(labels[order], return_index=True)[1])[1:]


def _lifted(rays: Points) -> Float[np.ndarray, "n 3"]:
    return np.c_[rays, np.ones(len(rays))]


def _rays_in(scene: Scene, keys: Tracks, frame: int, ids: Indices) -> Points:
    places = np.searchsorted(keys.ids[frame], ids)
    return _rays(scene.lens, (keys.pixels[frame] - scene.lens.readout * keys.sweeps[frame])[places])


def _carried(scene: Scene, keys: Tracks, frame: int) -> Indices:
    return keys.ids[frame][scene.anchors[keys.ids[frame]] < frame]


def _with_depth(scene: Scene, ids: Indices, frame: int) -> Indices:
    return ids[parallax(scene, ids, frame) * scene.lens.intrinsics[0] > _LEAST_PARALLAX]


def _start_points(scene: Scene, keys: Tracks, frame: int, inverse_depth: float) -> None:
    ids = keys.ids[frame][scene.anchors[keys.ids[frame]] == frame]
    scene.points[ids, :2], scene.points[ids, 2] = _rays_in(scene, keys, frame, ids), inverse_depth


def _place(scene: Scene, keys: Tracks, frame: int, usual: float, prior: Prior | None) -> None:
    """A first pose and depths to go with it, in place. A lost frame keeps the pose before it."""
    for own in (scene.rotations, scene.centres):
        own[frame] = own[frame - 1]
    if len(ids := _carried(scene, keys, frame)) < FEWEST_MATCHES:
        return
    known = _with_depth(scene, ids, frame - 1)
    if len(known) >= max(FEWEST_MATCHES, len(ids) / 10) and _resect(scene, keys, frame, known):
        _triangulate(scene, keys, frame, np.setdiff1d(ids, known))
        return
    before, after = (_rays_in(scene, keys, own, ids) for own in (frame - 1, frame))
    scene.rotations[frame] = _turn(before, after) @ scene.rotations[frame - 1]
    # Parallax builds up, so it is sought against the earliest keyframe that shares enough.
    start = scene.anchors[ids[max(len(ids) // 2, FEWEST_MATCHES - 1)]]
    pair = keys.block(np.array([start, frame]), ids[scene.anchors[ids] <= start])
    if not _turn_explains(scene, pair, prior):
        _set_off(scene, keys, pair, usual)


def _resect(scene: Scene, keys: Tracks, frame: int, ids: Indices) -> bool:
    """From points of known depth."""
    origin = scene.centres[frame - 1]
    points = positions(scene, ids)
    search = cv2.UsacParams()
    search.threshold, search.maxIterations = 2 / scene.lens.intrinsics[0], 500
    is_found, _, turn, move, inliers = cv2.solvePnPRansac(
        points - origin, _rays_in(scene, keys, frame, ids), np.eye(3), None, params=search
    )
    if not is_found or len(inliers) < max(FEWEST_MATCHES, len(ids) / 4):
        return False
    scene.rotations[frame], scene.only_turns[frame] = cv2.Rodrigues(turn)[0], False
    scene.centres[frame] = origin - move.ravel() @ scene.rotations[frame]
    return True


def _turn(before: Points, after: Points) -> two_view.Rotation:
    """The rotation that fits most matches."""
    # What a camera follows is in the middle, so the rim has more say.
    weights = say = np.linalg.norm(before, axis=1) + 1e-3
    for share in np.linspace(0.6, 0.3, 10):
        rotation = two_view.fit_rotation(before, after, weights)
        misses = np.linalg.norm(two_view.turned(before, rotation) - after, axis=1)
        scale = np.quantile(misses, share, weights=say, method="inverted_cdf")
        weights = say / (1 + np.square(misses / (scale + 1e-9))) ** 2
    return rotation


def _turn_explains(scene: Scene, pair: Block, prior: Prior | None) -> bool:
    """Whether two frames are one view turned. With a `prior`, the test is the wary one."""
    points = np.c_[_rays(scene.lens, pair.pixels[0].T), np.zeros(len(pair.ids))]
    trial = Scene(
        scene.rotations[pair.frames], np.zeros((2, 3)), np.ones(2, bool), points,
        np.zeros(len(points), int), scene.lens,
    )  # fmt: skip
    block = pair._replace(frames=np.arange(2), ids=np.arange(len(points)))
    trial = bundle.adjust(trial, [block], np.array([1]), 10, prior)[0]
    # The two frames share each miss.
    least, median, most = 2 * np.quantile(bundle.track_errors(trial, block), (0.3, 0.5, 0.8))
    # Parallax comes in all sizes. Where much fits and the rest is far off, that rest has moved.
    is_split = prior is not None and least < most / 30
    return (least if is_split else median) < _LEAST_PARALLAX / 2


def _set_off(scene: Scene, keys: Tracks, pair: Block, usual: float) -> None:
    """Travel from two views, in place. The scene is taken to be as far away as it last was."""
    (start, frame), ids = pair.frames, pair.ids
    before, after = (_rays_in(scene, keys, own, ids) for own in pair.frames)
    # At a quarter of the size, which allows for a lens that is not known yet.
    intrinsics, size = scene.lens.intrinsics / 4, tuple(np.divide(keys.size, 4))
    first, second = ((own * intrinsics[:2] + intrinsics[2:]).clip(0) for own in (before, after))
    pose = two_view.relative_pose(first, second, intrinsics, size)
    if pose is None or not pose[1].any():
        return
    (rotation, direction), free = pose, np.arange(start + 1, frame + 1)
    nearness = _inverse_depths(_lifted(before) @ rotation.T, direction, _lifted(after))
    scene.rotations[frame], origin = rotation @ scene.rotations[start], scene.centres[start]
    step = -direction @ scene.rotations[frame] * np.median(np.abs(nearness)) / usual
    scene.centres[free] = origin + np.linspace(0, step, len(free) + 1)[1:]
    scene.only_turns[free] = False
    _triangulate(scene, keys, frame, _carried(scene, keys, frame))
    window = blocks(scene, keys, free)
    fitted = bundle.adjust(scene, window, free, 10)[0]
    # Nothing holds the scale in that adjustment.
    scale = np.clip(np.median(fitted.points[ids, 2]) / usual, 0.1, 10)
    scene.rotations[free] = fitted.rotations[free]
    scene.centres[free] = origin + scale * (fitted.centres[free] - origin)
    for block in window:
        scene.points[block.ids] = fitted.points[block.ids] / (1, 1, scale)


def _inverse_depths(rays: np.ndarray, baselines: np.ndarray, matches: np.ndarray) -> np.ndarray:
    """At which ray + inverse depth * baseline points most nearly along its match."""
    miss, sweep = np.cross(rays, matches), np.cross(baselines, matches)
    return -np.vecdot(miss, sweep) / (np.vecdot(sweep, sweep) + 1e-12)


def _triangulate(scene: Scene, keys: Tracks, frame: int, ids: Indices) -> None:
    baselines = scene.centres[scene.anchors[ids]] - scene.centres[frame]
    matches = _lifted(_rays_in(scene, keys, frame, ids)) @ scene.rotations[frame]
    found = _inverse_depths(_directions(scene, ids), baselines, matches).clip(0)
    scene.points[ids, 2] = np.where(baselines.any(1), found, scene.points[ids, 2])
