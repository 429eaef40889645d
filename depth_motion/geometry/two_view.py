"""Measuring a pair of frames on the host: its flow, and the camera's motion."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float

from depth_motion.geometry import cameras, epipolar, optical_flow
from depth_motion.geometry.optical_flow import Points
from depth_motion.io.images import Luma, Map, Rgb, to_grey

Rotation = Float[np.ndarray, "3 3"]
Direction = Float[np.ndarray, "3"]
Pose = tuple[Rotation, Direction]

FEWEST_MATCHES = 20
_MOST_PIXELS = 125_000  # Larger frames are shrunk, which bounds the time.
_LEAST_SIDE = 16
_TOLERANCE = 0.3  # Pixels.
_CELLS = 6  # Along each side. Counting cells keeps one busy thing from outvoting the scene.


class Measurement(NamedTuple):
    """From one frame to the other. A batch of them has the same names."""

    flow: Float[np.ndarray, "h w 2"]  # As shares of the width and the height.
    # How far the flow can be believed, and is that of something that stands still.
    weight: Float[np.ndarray, "h w"]
    rotation: Rotation
    direction: Direction  # Of the translation. It is 0 if the camera only turns or stands.
    is_known: Bool[np.ndarray, ""]  # Whether there were matches enough for a pose.


class Matches(NamedTuple):
    """Two frames with their dense flow. Each field has the first frame's, then the other's."""

    greys: tuple[Luma, Luma]
    flows: tuple[optical_flow.Flow, optical_flow.Flow]
    sound: tuple[Map, Map]  # Where the two flows agree.


def measure(
    image: Rgb, other: Rgb, intrinsics: Float[np.ndarray, "4"], pose: Pose | None = None
) -> tuple[Measurement, Measurement]:
    """There and back. A `pose` that is known already is kept."""
    size = flow_size(image.shape)
    matches = match(
        *(cv2.resize(x, size[::-1], interpolation=cv2.INTER_AREA) for x in (image, other))
    )
    return from_matches(matches, cameras.resize_intrinsics(intrinsics, image.shape, size), pose)


def flow_size(size: tuple[int, ...], zoom: float = 1.0) -> tuple[int, int]:
    """The even sides at which frames are matched: `zoom` times theirs, within bounds."""
    zoom = min(zoom, (_MOST_PIXELS / size[0] / size[1]) ** 0.5)
    height, width = (max(2 * round(zoom * side / 2), _LEAST_SIDE) for side in size[:2])
    return height, width


def match(image: Rgb, other: Rgb, quick: bool = False) -> Matches:
    """`quick` searches less, for flow that many frames will average."""
    greys = to_grey(image), to_grey(other)
    there, back = (optical_flow.dense_flow(greys[i], greys[1 - i], quick) for i in (0, 1))
    sound = optical_flow.agreement(there, back), optical_flow.agreement(back, there)
    return Matches(greys, (there, back), sound)


def from_matches(
    matches: Matches, intrinsics: Float[np.ndarray, "4"], pose: Pose | None = None
) -> tuple[Measurement, Measurement]:
    """`measure`, for frames that are matched already."""
    greys, flows, sound = matches
    if pose is None:
        corners = optical_flow.matched_corners(*greys, flows[0], sound[0])
        pose = relative_pose(*corners, intrinsics, greys[0].shape)
    rotation, direction = pose or (np.eye(3), np.zeros(3))
    poses = (rotation, direction), (rotation.T, -rotation.T @ direction)
    first, second = (
        _one_way(*own, intrinsics, np.array(pose is not None))
        for own in zip(greys, flows, sound, poses, strict=True)
    )
    return first, second


def pose_of(transform: Float[np.ndarray, "4 4"]) -> Pose:
    """Without the translation's length."""
    return transform[:3, :3], transform[:3, 3] / (np.linalg.norm(transform[:3, 3]) or 1)


def unmeasured(size: tuple[int, ...]) -> Measurement:
    """What stands for a pair that is not measured."""
    maps = np.zeros((*size, 2), np.float32), np.zeros(size, np.float32)
    return Measurement(*maps, np.eye(3, dtype=np.float32), np.zeros(3, np.float32), np.array(False))


def resized(measured: Measurement, size: tuple[int, ...]) -> Measurement:
    """With maps of another size, in which flow that is believed outweighs the rest."""
    if measured.weight.shape == size:
        return measured
    weight = measured.weight[..., None] + 1e-3
    both = np.concatenate([weight * measured.flow, weight], -1)
    both = cv2.resize(both, size[::-1], interpolation=cv2.INTER_AREA)
    return measured._replace(
        flow=both[..., :2] / both[..., 2:], weight=(both[..., 2] - 1e-3).clip(0)
    )


def relative_pose(
    before: Points, after: Points, intrinsics: Float[np.ndarray, "4"], size: tuple[int, ...]
) -> Pose | None:
    """An essential matrix fits anything, so there is travel only where a rotation does not fit."""
    if len(before) < FEWEST_MATCHES:
        return None
    focal, centre = np.split(np.array(intrinsics, float), 2)
    rays, matches = ((own - centre) / focal for own in (before, after))
    tolerance = _TOLERANCE / focal.mean()
    pose, noise = _travel(rays, matches, tolerance)
    # Clean footage shows even the parallax of a slow camera.
    tolerance = np.clip(6 * noise, tolerance / 4, tolerance)
    rotation, misses = _turn(rays, matches, tolerance)
    if max(share_of_picture(before, own < tolerance, size) for own in misses) < 0.5:
        return pose
    is_still = cv2.norm(cv2.Rodrigues(rotation)[0]) < tolerance / 2
    return np.eye(3) if is_still else rotation, np.zeros(3)


def share_of_picture(corners: Points, holds: np.ndarray, size: tuple[int, ...]) -> float:
    """Of the cells that have corners, the mean share of those for which something `holds`."""
    cells = (corners[:, ::-1] * _CELLS // size[:2] @ (_CELLS, 1)).astype(int)
    counts = np.bincount(cells)
    return float(np.mean(np.bincount(cells, holds)[counts > 0] / counts[counts > 0]))


def fit_rotation(rays: Points, matches: Points, weights: np.ndarray) -> Rotation:
    """The rotation that best turns the rays onto their matches (Kabsch 1976)."""
    first, second = (np.c_[own, np.ones(len(own))] for own in (rays, matches))
    weights = weights / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)
    u, _, vt = np.linalg.svd(second.T * weights @ first)
    return u * [1, 1, np.linalg.det(u @ vt)] @ vt


def turned(rays: Points, rotation: Rotation) -> Points:
    """Where rays go under a rotation alone."""
    moved = rays @ rotation[:, :2].T + rotation[:, 2]
    return moved[:, :2] / moved[:, 2:]


def _travel(rays: Points, matches: Points, tolerance: float) -> tuple[Pose | None, float]:
    """The pose of an essential matrix, and the matches' median distance from its lines."""
    essential, _ = cv2.findEssentialMat(rays, matches, np.eye(3), cv2.USAC_MAGSAC, 0.999, tolerance)
    if essential is None:
        return None, tolerance
    *rotations, direction = cv2.decomposeEssentialMat(essential[:3])
    rotation, direction = max(rotations, key=np.trace), direction.ravel()
    pair: Any = rays.T[:, None], matches.T[:, None]
    for _ in range(5):
        given = (
            np.ones((1, len(rays))),
            rotation[None],
            direction[None],
            np.full((1, 1), tolerance / 2),
        )
        hessian, gradient = epipolar.normal_equations(pair[0], pair[1], *given)
        turn, move = np.split(np.linalg.solve(hessian[0], gradient[0]), 2)
        rotation, direction = cv2.Rodrigues(turn)[0] @ rotation, direction + move
        direction /= np.linalg.norm(direction)
    found = epipolar.triangulate(pair[0], pair[1], rotation[None], direction[None])
    sign = 1 if np.tanh(found.parallax / tolerance).sum() > 0 else -1  # Points lie in front.
    return (rotation, sign * direction), float(np.median(np.abs(found.off_line)))


def _turn(rays: Points, matches: Points, tolerance: float) -> tuple[Rotation, np.ndarray]:
    """The best rotation, and what it leaves of each match if the focal length is somewhat off."""
    weights = np.ones(len(rays))
    for slack in (32, 16, 8, 4, 2, 1, 1, 0.5):
        errors = turned(rays, rotation := fit_rotation(rays, matches, weights)) - matches
        weights = 1 / (1 + np.square(errors / (slack * tolerance)).sum(1)) ** 2
    wider = turned(1.2 * rays, fit_rotation(1.2 * rays, 1.2 * matches, weights)) / 1.2 - matches
    zooms = np.linspace(-2, 2, 17)[:, None, None]
    return rotation, np.linalg.norm(errors + zooms * (wider - errors), axis=-1)


def _one_way(
    grey: Luma,
    flow: optical_flow.Flow,
    sound: Map,
    pose: Pose,
    intrinsics: Float[np.ndarray, "4"],
    is_known: Bool[np.ndarray, ""],
) -> Measurement:
    def halved(values: np.ndarray) -> np.ndarray:
        return cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

    rotation, direction = (own.astype(np.float32) for own in pose)
    (across, down), weight = optical_flow.gradient(grey), halved(sound)
    flow = halved(flow) / np.float32(grey.shape[::-1])
    if direction.any():
        camera = np.array([intrinsics], np.float32)
        (x,), (y,) = cameras.pixel_rays(camera, grey.shape)
        # An edge along the epipolar line, such as a kerb, shows no parallax however near it is.
        line = (
            (direction[0] - x * direction[2]) * camera[0, 0],
            (direction[1] - y * direction[2]) * camera[0, 1],
        )
        slope = np.abs(across * line[0] + down * line[1]) / np.sqrt(line[0] ** 2 + line[1] ** 2 + 1)
        rays = cameras.matched_rays(
            cameras.resize_intrinsics(camera, grey.shape, weight.shape), flow[None]
        )
        off_line = epipolar.triangulate(*rays, rotation[None], direction[None]).off_line[0]
        weight /= 1 + np.square(np.square(off_line * camera[0, 0] / (2 * _TOLERANCE)))
    else:
        slope = cv2.magnitude(across, down)
    weight *= optical_flow.textured(halved(slope))
    return Measurement(flow, weight, rotation, direction, is_known)
