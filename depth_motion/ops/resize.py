"""Resizing and pooling of feature maps."""

from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from depth_motion.ops.banded import apply_band
from depth_motion.ops.platforms import by_platform

Size = tuple[int, ...]  # (height, width), typed loosely so that a slice of a shape fits.
Extent = Float[Array | np.ndarray, "2"] | None


def resize(
    x: Float[Array, "n h w *c"],
    size: Size,
    method: Literal["linear", "cubic"] = "linear",
    align_corners: bool = False,
) -> Float[Array, "n new_h new_w *c"]:
    """Interpolates as PyTorch does, so that imported weights see what they were trained on.

    There is no anti-aliasing: shrink by more than two with `average_pool`.
    """
    for axis, length in enumerate(size, start=1):
        if x.shape[axis] != length:
            weights = _interpolation_matrix(x.shape[axis], length, method, align_corners)
            x = apply_band(x, weights, axis)
    return x


def stretch(
    x: Float[Array, "n low_h low_w"], size: Size, filled: Extent = None
) -> Float[Array, "n h w"]:
    """A linear `resize` that suits large outputs.

    With `filled`, the map spans only that many rows and columns, and its edges repeat over the
    rest. Those numbers may be traced, so one program serves every image that is padded to `size`.
    """

    def positions(axis: int) -> Float[Array, " length"]:
        old, new = x.shape[axis + 1], size[axis] if filled is None else filled[axis]
        return _source_positions(jnp.arange(size[axis]), old, new).clip(0, old - 1)

    rows, columns = positions(0), positions(1)
    if filled is not None or x.shape[2] != size[1]:
        x = by_platform(x, columns, cpu=_columns_by_product, default=_columns_by_gathers)
    return _rows_by_gathers(x, rows)


def tent[A: (Array, np.ndarray)](distance: A) -> A:
    """The weights of linear interpolation."""
    return (1 - abs(distance)).clip(0)


def _source_positions[A: (Array, np.ndarray)](pixels: A, old: int, new: Any) -> A:
    return (pixels + 0.5) * (old / new) - 0.5


def _rows_by_gathers(x: Float[Array, "n old w"], at: Float[Array, " h"]) -> Float[Array, "n h w"]:
    upper, lower = (x[:, whole.astype(jnp.int32)] for whole in (jnp.floor(at), jnp.ceil(at)))
    return upper + (at % 1)[:, None] * (lower - upper)


def _columns_by_gathers(
    x: Float[Array, "n h old"], at: Float[Array, " w"]
) -> Float[Array, "n h w"]:
    return _rows_by_gathers(x.mT, at).mT


def _columns_by_product(
    x: Float[Array, "n h old"], at: Float[Array, " w"]
) -> Float[Array, "n h w"]:
    return x @ tent(jnp.arange(x.shape[2])[:, None] - at)


def average_pool(x: Float[Array, "n h w *c"], factor: int) -> Float[Array, "n low_h low_w *c"]:
    """Averages factor x factor cells. Both sides must be divisible by `factor`."""
    n, h, w, *channels = x.shape
    # As sums of slices, rows first, this is several times faster on a CPU than a reduction.
    first, *rest = jnp.unstack(x.reshape(n, h // factor, factor, w, *channels), axis=2)
    rows = sum(rest, first).reshape(n, h // factor, w // factor, factor, *channels)
    first, *rest = jnp.unstack(rows, axis=3)
    return sum(rest, first) / factor**2


def max_pool(
    x: Float[Array, "n h w c"], radius: int, stride: int
) -> Float[Array, "n new_h new_w c"]:
    """The maximum within `radius` pixels, padded equally on every side."""
    window, pads = 2 * radius + 1, ((0, 0), (radius, radius), (radius, radius), (0, 0))
    strides = (1, stride, stride, 1)
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, window, window, 1), strides, pads)


def _interpolation_matrix(
    old: int, new: int, method: str, align_corners: bool
) -> Float[np.ndarray, "old new"]:
    if align_corners:
        positions = np.linspace(0, old - 1, new)
    else:
        positions = _source_positions(np.arange(new), old, new)
    taps = np.floor(positions).astype(int) + np.arange(-1, 3)[:, None]
    d = np.abs(taps - positions)
    if method == "linear":
        weights = tent(d)
    else:
        a = -0.75  # Keys's kernel; jax.image uses -0.5.
        weights = np.where(d <= 1, ((a + 2) * d - a - 3) * d**2 + 1, a * (d - 1) * (d - 2) ** 2)
    matrix = np.zeros((old, new), np.float32)
    np.add.at(matrix, (taps.clip(0, old - 1), np.arange(new)), weights)
    return matrix
