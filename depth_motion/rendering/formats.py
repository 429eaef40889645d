"""Packing views for 3D players and displays."""

from collections.abc import Sequence

import cv2
import numpy as np

from depth_motion.io.images import Rgb, to_grey

_DUBOIS = np.array([
    [[0.437, 0.449, 0.164], [-0.062, -0.062, -0.024], [-0.048, -0.050, -0.017]],
    [[-0.011, -0.032, -0.007], [0.377, 0.761, 0.009], [-0.026, -0.093, 1.234]],
])  # fmt: skip
_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)
_LINEAR_FROM_SRGB = np.where(
    _LEVELS <= 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4
)
_STEPS = 2**14 - 1  # Of linear light; fine enough for the darkest sRGB levels.
_SRGB_FROM_LINEAR = np.rint(
    np.interp(np.arange(_STEPS + 1) / _STEPS, _LINEAR_FROM_SRGB, np.arange(256))
).astype(np.uint8)


def side_by_side(views: Sequence[Rgb], squeeze: bool = False) -> Rgb:
    """The first view on the left. Squeezed, the pair has one view's size."""
    return _fit(np.hstack(views), views[0]) if squeeze else np.hstack(views)


def cross_eyed(views: Sequence[Rgb]) -> Rgb:
    """The first view on the right."""
    return side_by_side(views[::-1])


def top_bottom(views: Sequence[Rgb], squeeze: bool = False) -> Rgb:
    """The first view above."""
    return _fit(np.vstack(views), views[0]) if squeeze else np.vstack(views)


def anaglyph(views: Sequence[Rgb], kind: str = "dubois") -> Rgb:
    """For red-cyan glasses, red on the left."""
    left, right = views
    if kind == "dubois":
        own, other = (
            cv2.transform(cv2.LUT(view, _LINEAR_FROM_SRGB), matrix).clip(0, 1)
            for view, matrix in zip((left, right), _DUBOIS, strict=True)
        )
        return _SRGB_FROM_LINEAR[(np.minimum(own + other, 1) * _STEPS + 0.5).astype(np.uint16)]
    red = left[..., 0] if kind == "colour" else to_grey(left)
    return np.dstack([red, *([to_grey(right)] * 2 if kind == "grey" else [right[..., 1:]])])


def interleave(views: Sequence[Rgb], axis: int) -> Rgb:
    """Even rows (axis 0) or columns (axis 1) show the left view."""
    result, right = views[0].copy(), views[1]
    result.swapaxes(0, axis)[1::2] = right.swapaxes(0, axis)[1::2]
    return result


def quilt(views: Sequence[Rgb], columns: int) -> Rgb:
    """Looking Glass's tiling: from the bottom left, the leftmost camera first."""
    rows = [np.hstack(views[start : start + columns]) for start in range(0, len(views), columns)]
    return np.vstack(rows[::-1])


def lenticular(views: Sequence[Rgb], pitch: float, slant: float, offset: float) -> Rgb:
    """Gives each subpixel the view that its lens shows. `slant` is in degrees."""
    height, width, _ = views[0].shape
    along = np.arange(3 * width) - 3 * np.tan(np.radians(slant)) * np.arange(height)[:, None]
    choice = (len(views) * ((along + offset) / pitch % 1)).astype(int).clip(0, len(views) - 1)
    return np.take_along_axis(np.stack(views), choice.reshape(1, height, width, 3), 0)[0]


def _fit(picture: Rgb, like: Rgb) -> Rgb:
    return cv2.resize(picture, like.shape[1::-1], interpolation=cv2.INTER_AREA)
