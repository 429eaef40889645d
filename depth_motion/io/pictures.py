"""Colours for depth and motion."""

import functools
import math
from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from jaxtyping import Float

from depth_motion.io.images import Map, Rgb, to_grey

Motion = Float[np.ndarray, "h w 3"]

TILE_WIDTH = 384  # In the pictures of an evaluation.
_OPACITY = 0.75  # Of the fastest things' colour.
_DIRECTIONS = {
    "left": (-1, 0, 0), "right": (1, 0, 0), "away": (0, 0, 1), "towards": (0, 0, -1),
    "slow-fast": (0, 1, 0),
}  # fmt: skip
_LEVELS = np.arange(256, dtype=np.uint8)[:, None]
_MAGMA = cv2.cvtColor(cv2.applyColorMap(_LEVELS, cv2.COLORMAP_MAGMA), cv2.COLOR_BGR2RGB)


def colour_depth(depth: Map, nearest: float | None = None) -> Rgb:
    """Near is bright. `nearest` is the depth that saturates; by default, `near_depth`'s."""
    inverse = np.divide(1, depth, out=np.zeros_like(depth), where=depth > 0)
    return colour_disparity(inverse, 1 / (nearest or near_depth(depth)))


def colour_disparity(disparity: Map, highest: float | np.floating) -> Rgb:
    """From black at 0, or where it is unknown, to white at `highest`."""
    levels = np.fmax(disparity * (255 / max(float(highest), 1e-9)), 0)  # NaN becomes 0.
    return cv2.applyColorMap(np.minimum(levels, 255).astype(np.uint8), _MAGMA)


def colour_range(values: Map) -> Rgb:
    """From black at the least to white at the largest."""
    return colour_disparity(values - values.min(), float(np.ptp(values)))


def moving_average(before: float | None, now: float) -> float:
    """A clip's colour scale follows the scene slowly, so that the picture does not flicker."""
    return now if before is None else 0.9 * before + 0.1 * now


def near_depth(depth: Map) -> float:
    """The depth that one known pixel in fifty is nearer than."""
    some = depth[::3, ::3] if depth.size > 2**19 else depth  # Which is enough of a large picture.
    known = some[some > 0]
    return float(np.quantile(known[:: 1 + known.size // 10_000], 0.02)) if known.size else 1.0


def full_speed(motion: Motion) -> float:
    """A speed at which to saturate: a tenth of the moving pixels are faster. 0 if none moves."""
    stride = 1 + int(math.sqrt(motion.size / 2**18))
    speeds = np.linalg.norm(motion[::stride, ::stride], axis=-1)
    return float(np.quantile(speeds[speeds > 0], 0.9)) if (speeds > 0).any() else 0.0


def colour_motion(motion: Motion, speed: float, image: Rgb | None = None) -> Rgb:
    """The image, or plain grey, coloured where things move. `with_motion_key` explains it.

    Hue is the direction over the ground, and pales to white as motion turns vertical. The colour
    is strongest from `speed` on, which if 0 is the field's own `full_speed`.
    """
    picture = np.full(motion.shape, 96, np.uint8) if image is None else image.copy()
    motion, zero = np.asarray(motion, np.float32), np.zeros(3)
    if not (moving := np.flatnonzero(cv2.inRange(motion, zero, zero) == 0)).size:
        return picture
    x, y, z = np.nan_to_num(motion.reshape(-1, 3).take(moving, 0).T.copy(), copy=False)
    level = cv2.magnitude(x, z).ravel()
    speeds = np.maximum(cv2.magnitude(level, y).ravel(), 1e-30)
    hue = cv2.phase(x, z, angleInDegrees=True).ravel()
    hsv = cv2.merge([own[None] for own in (hue, level / speeds, np.full_like(x, 255))])
    # The root keeps a walker visible beside a car.
    strength = _OPACITY * np.sqrt(np.minimum(speeds / max(speed or full_speed(motion), 1e-9), 1))
    # A thing's own paint would change the hue, so only its brightness shows through.
    grey = to_grey(picture).take(moving).astype(np.float32)
    colours = cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)[0]
    for channel in range(3):
        picture.reshape(-1, 3)[moving, channel] = (
            grey + strength * (colours[:, channel] - grey) + 0.5
        )
    return picture


def with_motion_key(picture: Rgb) -> Rgb:
    """With a strip in the top left corner: each direction's colour, from slow to fast."""
    height, width = picture.shape[:2]
    key = _motion_key(max(min(height // 18, width // 22), 12))[:height, :width]
    keyed = picture.copy()
    keyed[: key.shape[0], : key.shape[1]] = key
    return keyed


@functools.cache
def _motion_key(height: int) -> Rgb:
    font, size, gap = cv2.FontFace("sans"), round(0.8 * height), max(height // 6, 2)

    def chip(word: str, direction: tuple[int, int, int]) -> Rgb:
        width = cv2.getTextSize((0, 0), word, (0, 0), font, size, 500)[2] + 2 * gap
        ramp = np.linspace(0.1, 1, width)[:, None] * np.tile(direction, (height // 2, width, 1))
        label = np.zeros((height, width, 3), np.uint8)
        cv2.putText(label, word, (gap, round(0.75 * height)), (255, 255, 255), font, size, 500)
        return np.vstack([label, colour_motion(ramp, 1.0)])

    return np.hstack([chip(word, direction) for word, direction in _DIRECTIONS.items()])


def grid(rows: Sequence[Sequence[Rgb]], titles: Sequence[str], size: tuple[int, ...]) -> Rgb:
    """Tiles pictures under column titles, each resized to `size` and framed in white."""

    def heading(title: str) -> Rgb:
        strip = np.full((24, size[1] + 2, 3), 255, np.uint8)
        font, black = cv2.FONT_HERSHEY_SIMPLEX, (0, 0, 0)
        return cv2.putText(strip, title, (4, 17), font, 0.55, black, 1, cv2.LINE_AA)

    def tile(picture: Rgb) -> Rgb:
        resized = cv2.resize(picture, size[::-1], interpolation=cv2.INTER_AREA)
        return np.pad(resized, ((1, 1), (1, 1), (0, 0)), constant_values=255)

    tiles = [[heading(title) for title in titles], *([tile(p) for p in row] for row in rows)]
    return np.vstack([np.hstack(row) for row in tiles])


def sheet(titled: Mapping[str, Rgb], columns: int, size: tuple[int, ...]) -> Rgb:
    """Tiles pictures in reading order, each under its own title."""
    blank = ("", np.full((1, 1, 3), 255, np.uint8))
    items = [*titled.items(), *[blank] * (-len(titled) % columns)]
    rows = (zip(*items[i : i + columns], strict=True) for i in range(0, len(items), columns))
    return np.vstack([grid([tiles], titles, size) for titles, tiles in rows])
