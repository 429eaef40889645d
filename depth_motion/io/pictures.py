"""Colours for depth and motion."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from jaxtyping import Float

from depth_motion.io.images import Map, Rgb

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


def colour_motion(motion: Float[np.ndarray, "h w 3"], speed: float) -> Rgb:
    """Grey is still. Red, green and blue grow with motion right, down and away, up to `speed`."""
    limit = max(speed, 1e-9)
    return cv2.convertScaleAbs(motion.clip(-limit, limit), alpha=127 / limit, beta=128)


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
