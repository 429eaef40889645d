"""A small ray caster for streets made of boxes, with exact depth, pose and motion.

It shares no code with `geometry`, so that each can check the other.
"""

import dataclasses
import functools
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int, UInt8

CAMERA_HEIGHT = 1.5  # Metres. The road is the plane y = 0, and y points down.
_SKY = np.array([0.62, 0.76, 0.93], np.float32)
_FACE_BRIGHTNESS = np.array([0.8, 1.1, 1.0], np.float32)  # By the axis of the face's normal.
_TEXTURE_SIDE = 64
_TEXELS_PER_METRE = (0.45, 1.3, 3.7)


class Box(NamedTuple):
    """An axis-aligned box at time 0, in metres, and its displacement per frame."""

    low: tuple[float, float, float]
    high: tuple[float, float, float]
    colour: tuple[float, float, float]
    velocity: tuple[float, float, float] = (0.0, 0.0, 0.0)


@dataclasses.dataclass(frozen=True)
class Street:
    """Boxes, and a camera that drives among them along z, weaving and rocking a little."""

    boxes: tuple[Box, ...]
    speed: float
    phase: float = 0.0
    baseline: float = 0.0  # Moves the camera to its own right, as the second of a stereo pair.

    def world_from_camera(self, time: int) -> Float[np.ndarray, "4 4"]:
        """The camera's pose at a frame."""
        waves = np.sin(self.phase * np.array([2, 1, 3]) + time * np.array([0.7, 0.3, 0.5]))
        pose = np.eye(4)
        pose[:3, :3] = cv2.Rodrigues(waves * [0.006, 0.06, 0.006])[0]
        pose[:3, 3] = (-0.3 * np.cos(self.phase + 0.3 * time), -CAMERA_HEIGHT, self.speed * time)
        pose[:3, 3] += self.baseline * pose[:3, 0]
        return pose


class _Hits(NamedTuple):
    depth: Float[np.ndarray, "h w"]  # Infinite in the sky.
    box: Int[np.ndarray, "h w"]
    axis: Int[np.ndarray, "h w"]  # Of the normal of the face that was hit.
    point: Float[np.ndarray, "3 h w"]  # In the box's own frame, so texture travels with it.


def random_street(seed: int) -> Street:
    """Houses and parked cars, one car at the camera's own speed, and one in the other lane."""
    rng = np.random.default_rng(seed)
    speed = rng.uniform(0.5, 0.9)

    def box(x: float, z: float, size: np.ndarray, colour: np.ndarray, speed: float) -> Box:
        width, height, length = size
        low, high = (x - width / 2, -height, z), (x + width / 2, 0.0, z + length)
        return Box(low, high, tuple(colour), (0.0, 0.0, speed))

    def house(x: float, z: float, width: float) -> Box:
        plaster = rng.uniform(0.6, 0.9) * rng.uniform((0.9, 0.75, 0.6), (1.0, 0.9, 0.8))
        return box(x, z, np.array([width, rng.uniform(5, 14), 12]), plaster, 0.0)

    def car(x: float, z: float, speed: float = 0.0) -> Box:
        paint = rng.permutation(rng.uniform((0.1, 0.1, 0.6), (0.25, 0.7, 0.9)))
        return box(x, z, rng.uniform((1.7, 1.4, 3.2), (2.2, 2.3, 4.5)), paint, speed)

    boxes = [Box((-60, 0, -20), (60, 1, 90), (0.45, 0.45, 0.47)), house(0, rng.uniform(40, 55), 60)]
    for side in (-1, 1):
        boxes += [house(side * rng.uniform(11.5, 15), z, 10) for z in range(-2, 58, 12)]
        boxes += [car(side * rng.uniform(4.6, 5.4), z + rng.uniform(0, 7)) for z in (6, 18)]
    other_lane = rng.choice([-1, 1])
    boxes.append(car(-other_lane * rng.uniform(0, 2.2), rng.uniform(5.5, 11), speed))
    other_speed = speed * rng.choice([0, 0.7, 1.3, -0.5])
    boxes.append(car(other_lane * 2.4, rng.uniform(9, 16), other_speed))
    return Street(tuple(boxes), speed, rng.uniform(0, 2 * np.pi))


def street_intrinsics(size: tuple[int, int]) -> Float[np.ndarray, "4"]:
    """(fx, fy, cx, cy) of the camera that renders a street at `size`."""
    height, width = size
    return np.array([0.58 * width, 0.58 * width, (width - 1) / 2, (height - 1) / 2], np.float32)


def render_image(street: Street, time: int, size: tuple[int, int]) -> UInt8[np.ndarray, "h w 3"]:
    """One frame, with four rays a pixel."""
    fine = (2 * size[0], 2 * size[1])
    hits = _cast(street, time, fine)
    x, y, z = hits.point
    u, v = np.where([hits.axis == 0, hits.axis == 1], z, [x, y])
    # Detail finer than a pixel would flicker from frame to frame, so it fades out.
    footprint = np.maximum(*(np.hypot(*np.gradient(coordinate)) for coordinate in (u, v)))
    shade = np.ones(fine, np.float32)
    for density in _TEXELS_PER_METRE:
        columns = (u * density + 7 * hits.box).astype(np.float32)
        noise = cv2.remap(_noise(), columns, v * density, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)
        shade += 0.3 * noise * np.clip(1.5 - 2 * footprint * density, 0, 1)
    colours = np.array([box.colour for box in street.boxes], np.float32)
    image = colours[hits.box] * (shade * _FACE_BRIGHTNESS[hits.axis])[..., None]
    image[np.isinf(hits.depth)] = _SKY
    image = cv2.resize(image.clip(0, 1), size[::-1], interpolation=cv2.INTER_AREA)
    return np.rint(255 * image).astype(np.uint8)


def render_truth(
    street: Street, time: int, size: tuple[int, int]
) -> tuple[Float[np.ndarray, "h w"], Float[np.ndarray, "h w 3"]]:
    """Depth (0 in the sky), and each point's own motion to the next frame in that frame's axes."""
    hits = _cast(street, time, size)
    velocities = np.array([box.velocity for box in street.boxes])
    motion = velocities @ street.world_from_camera(time + 1)[:3, :3]
    return np.where(np.isinf(hits.depth), 0, hits.depth), motion.astype(np.float32)[hits.box]


def _cast(street: Street, time: int, size: tuple[int, int]) -> _Hits:
    fx, fy, cx, cy = street_intrinsics(size)
    rows, columns = np.indices(size, np.float32)
    pose = street.world_from_camera(time).astype(np.float32)
    # Rays have z = 1 in the camera's frame, so the distance along one is the depth.
    rays = np.stack([(columns - cx) / fx, (rows - cy) / fy, np.ones_like(rows)])
    rays = np.einsum("ij,jhw->ihw", pose[:3, :3], rays)
    slowness = 1 / np.where(rays == 0, 1e-9, rays)
    origins = np.array([pose[:3, 3] - time * np.array(b.velocity) for b in street.boxes], "f4")

    depth, which, axis = np.full(size, np.inf, "f4"), np.zeros(size, int), np.zeros(size, int)
    for index, (box, origin) in enumerate(zip(street.boxes, origins, strict=True)):
        low, high = ((np.array(c, "f4") - origin)[:, None, None] * slowness for c in box[:2])
        entries = np.minimum(low, high)
        entry, leaving = entries.max(0), np.maximum(low, high).min(0)
        hit = (entry > 0) & (entry < leaving) & (entry < depth)
        depth[hit], which[hit], axis[hit] = entry[hit], index, entries[:, hit].argmax(0)
    point = origins.T[:, which] + np.where(np.isinf(depth), 0, depth) * rays
    return _Hits(depth, which, axis, point)


@functools.cache
def _noise() -> Float[np.ndarray, "side side"]:
    return np.random.default_rng(0).uniform(-1, 1, (_TEXTURE_SIDE,) * 2).astype(np.float32)
