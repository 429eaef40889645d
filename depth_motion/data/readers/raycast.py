"""A small ray caster for streets made of boxes, with exact depth, pose and motion.

It shares no code with `geometry`, so that each can check the other.
"""

import dataclasses
import functools
import itertools
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

CAMERA_HEIGHT = 1.5  # Metres. The road is the plane y = 0, and y points down.
_SKY = np.array([0.62, 0.76, 0.93], np.float32)
_FACE_BRIGHTNESS = np.array([0.8, 1.1, 1.0], np.float32)  # By the axis of the face's normal.
_TEXTURE_SIDE = 64
_TEXELS_PER_METRE = (0.45, 1.3, 3.7)
_SHADOW_BRIGHTNESS = 0.5
_ROAD_FRAMES = 6  # For so long, no cars of a busy street run into each other.


class Box(NamedTuple):
    """An axis-aligned box at time 0, in metres, and its displacement per frame."""

    low: tuple[float, float, float]
    high: tuple[float, float, float]
    colour: tuple[float, float, float]
    velocity: tuple[float, float, float] = (0.0, 0.0, 0.0)
    is_car: bool = False


_ROAD = Box((-60, 0, -20), (60, 1, 90), (0.45, 0.45, 0.47))


@dataclasses.dataclass(frozen=True)
class Street:
    """Boxes, and a camera that drives among them along z, weaving and rocking a little."""

    boxes: tuple[Box, ...]
    speed: float
    phase: float = 0.0
    baseline: float = 0.0  # Moves the camera to its own right, as the second of a stereo pair.
    sun: tuple[float, float, float] | None = None  # Towards it. With one, cars cast shadows.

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
    house, car = functools.partial(_house, rng), functools.partial(_car, rng)
    boxes = [_ROAD, house(0, rng.uniform(40, 55), 60)]
    for side in (-1, 1):
        boxes += [house(side * rng.uniform(11.5, 15), z, 10) for z in range(-2, 58, 12)]
        boxes += [car(side * rng.uniform(4.6, 5.4), z + rng.uniform(0, 7)) for z in (6, 18)]
    other_lane = rng.choice([-1, 1])
    boxes.append(car(-other_lane * rng.uniform(0, 2.2), rng.uniform(5.5, 11), speed))
    other_speed = speed * rng.choice([0, 0.7, 1.3, -0.5])
    boxes.append(car(other_lane * 2.4, rng.uniform(9, 16), other_speed))
    return Street(tuple(boxes), speed, rng.uniform(0, 2 * np.pi))


def busy_street(seed: int) -> Street:
    """A junction in sunshine. The last three boxes keep pace, come the other way, and cross."""
    rng = np.random.default_rng([seed, 1])
    speed, phase = rng.uniform(0.5, 0.9), rng.uniform(0, 2 * np.pi)
    while True:
        junction = rng.uniform(9, 20)
        cars = Street(_traffic(rng, speed, junction), speed, phase)
        seen = _cast(cars, 0, (16, 48))
        pixels = np.bincount(seen.box[np.isfinite(seen.depth)], minlength=len(cars.boxes))
        if pixels[-3:].min() >= 8 and not _collide(cars.boxes):
            break
    boxes = [_ROAD, _house(rng, 0, rng.uniform(45, 60), 60)]
    for side, start in itertools.product((-1, 1), (-27, -15, 5, 17, 29, 41)):
        boxes.append(_house(rng, side * rng.uniform(11.5, 15), junction + start, 10))
    sun = rng.choice([-1, 1]) * rng.uniform(0.5, 1.1), -1.0, rng.uniform(0.1, 1.2)
    return dataclasses.replace(cars, boxes=(*boxes, *cars.boxes), sun=sun)


def _traffic(rng: np.random.Generator, speed: float, junction: float) -> tuple[Box, ...]:
    """Parked cars on either side of the junction, then the three that move."""
    parked = [
        _car(rng, side * rng.uniform(4.6, 5.4), junction + rng.uniform(*stretch))
        for side, stretch in itertools.product((-1, 1), ((-10, -5), (4, 12)))
    ]
    lane, pace = rng.choice([-1, 1]), rng.choice([1, 1, 0.7, 1.3])
    leading = _car(rng, -lane * rng.uniform(0, 2.4), rng.uniform(5.5, 14), pace * speed)
    oncoming = _car(rng, lane * 2.4, rng.uniform(8, 18), -rng.uniform(0.4, 0.8))
    along = _car(rng, 0, 0)
    (half_width, _, length), x = along.high, rng.uniform(-8, 4)
    crossing = along._replace(
        low=(x, along.low[1], junction),
        high=(x + length, 0.0, junction + 2 * half_width),
        velocity=(rng.choice([-1, 1]) * rng.uniform(0.4, 0.8), 0.0, 0.0),
    )
    return (*parked, leading, oncoming, crossing)


def _collide(boxes: tuple[Box, ...]) -> bool:
    low, high, _, velocity = (np.array([box[field] for box in boxes]) for field in range(4))
    travel = np.arange(_ROAD_FRAMES)[:, None, None] * velocity
    starts_before = ((low + travel)[:, :, None] < (high + travel)[:, None]).all(-1)
    return bool(np.triu(starts_before & starts_before.mT, 1).any())


def _house(rng: np.random.Generator, x: float, z: float, width: float) -> Box:
    plaster = rng.uniform(0.6, 0.9) * rng.uniform((0.9, 0.75, 0.6), (1.0, 0.9, 0.8))
    return _standing(x, z, np.array([width, rng.uniform(5, 14), 12]), plaster)


def _car(rng: np.random.Generator, x: float, z: float, speed: float = 0.0) -> Box:
    paint = rng.permutation(rng.uniform((0.1, 0.1, 0.6), (0.25, 0.7, 0.9)))
    box = _standing(x, z, rng.uniform((1.7, 1.4, 3.2), (2.2, 2.3, 4.5)), paint)
    return box._replace(velocity=(0.0, 0.0, speed), is_car=True)


def _standing(x: float, z: float, size: np.ndarray, colour: np.ndarray) -> Box:
    width, height, length = size
    return Box((x - width / 2, -height, z), (x + width / 2, 0.0, z + length), tuple(colour))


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
    if street.sun:
        shade[_in_shadow(street, time, hits)] *= _SHADOW_BRIGHTNESS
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


def render_pair(street: Street, size: tuple[int, int], time: int = 0) -> dict[str, np.ndarray]:
    """Two frames, and their truth under the names that a model's `motion` gives its results."""
    depth, object_motion = render_truth(street, time, size)
    step = np.linalg.inv(street.world_from_camera(time + 1)) @ street.world_from_camera(time)
    return {
        "image": render_image(street, time, size),
        "next_image": render_image(street, time + 1, size),
        "intrinsics": street_intrinsics(size),
        "depth": depth,
        "next_from_current": step.astype(np.float32),
        "object_motion": object_motion,
        "moving": np.asarray(object_motion.any(-1)),
    }


def _in_shadow(street: Street, time: int, hits: _Hits) -> Bool[np.ndarray, "h w"]:
    """Where another box, a car, stands between a point and the sun."""
    travel = time * np.array([box.velocity for box in street.boxes], "f4")
    points = hits.point + travel.T[:, hits.box]
    slowness = 1 / np.array(street.sun, "f4")[:, None, None]
    shadowed = np.zeros(hits.box.shape, bool)
    for index, box in enumerate(street.boxes):
        if box.is_car:
            corners = (np.array(c, "f4")[:, None, None] for c in np.add(box[:2], travel[index]))
            low, high = ((corner - points) * slowness for corner in corners)
            entry, leaving = np.minimum(low, high).max(0), np.maximum(low, high).min(0)
            shadowed |= (entry < leaving) & (leaving > 0) & (hits.box != index)
    return shadowed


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
