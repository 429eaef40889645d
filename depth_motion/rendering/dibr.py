"""Depth-image-based rendering: moving pixels by their disparity, and filling the holes."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, ScalarLike, UInt8

from depth_motion.ops.holes import fill_from_background, row_neighbours
from depth_motion.ops.resize import Extent, stretch
from depth_motion.ops.sampling import sample_rows

Map = Float[Array, "low_h low_w"]
Mask = Bool[Array, "low_h low_w"]
Rgb = UInt8[Array, "h w 3"]


def render(
    image: Rgb, disparity: Map, gain: ScalarLike = 1.0, filled: Extent = None
) -> tuple[Rgb, Mask]:
    """The view in which each pixel lies at x - gain * disparity, and where it had holes.

    The map may be smaller than the image, and is in its own pixels. Colours are read from the
    whole image, so the view is as sharp as that. A padded image has the height and width `filled`.
    """
    (height, width), columns = image.shape[:2], jnp.arange(disparity.shape[1])
    moved, known = splat(disparity, gain)
    on_left, on_right = row_neighbours(moved, known)
    from_left, from_right = row_neighbours(columns + gain * moved, known)
    # A surface that is stretched leaves cracks one pixel wide; a depth edge leaves wider holes.
    beside = jnp.pad(known, ((0, 0), (1, 1)))
    crack = beside[:, :-2] & beside[:, 2:]
    farther = jnp.where(on_left <= on_right, from_left, from_right)
    offset = jnp.where(crack, (from_left + from_right) / 2, farther) - columns
    offset *= (width if filled is None else filled[1]) / len(columns)
    source = jnp.arange(width) + stretch(offset[None], (height, width), filled)[0]
    return sample_rows(image, source), ~known & ~crack


def splat(disparity: Map, gain: ScalarLike = 1.0) -> tuple[Map, Mask]:
    """Sends each disparity to x - gain * disparity, where the largest wins; and which arrived."""
    rows, columns = jnp.indices(disparity.shape)
    target = jnp.rint(columns - gain * disparity).astype(jnp.int32)
    empty = jnp.full_like(disparity, -jnp.inf)
    moved = empty.at[rows, target].max(disparity, mode="drop", wrap_negative_indices=False)
    known = moved > -jnp.inf
    return jnp.where(known, moved, disparity), known


def move_disparity(disparity: Map, gain: ScalarLike) -> Map:
    """A disparity map as another camera sees it. With a gain of -1, from the right to the left."""
    return fill_from_background(*splat(disparity, gain))
