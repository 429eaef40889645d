"""Matching a large pair in tiles of rows, so that memory is bounded."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int

from depth_motion.methods.stereo_matching.costs import Grey
from depth_motion.methods.stereo_matching.refinement import Disparity, Mask

Matcher = Callable[[Grey, Grey, int], tuple[Disparity, Mask]]  # Also takes the range.

MAX_VOLUME = 2**28  # Costs in one tile: a gibibyte in float32.
OVERLAP = 32  # Rows that a tile sees beyond each end of those that it keeps.


def in_tiles(
    match: Matcher, left: Grey, right: Grey, count: int, max_volume: int = MAX_VOLUME
) -> tuple[Disparity, Mask]:
    """Applies `match` to as few tiles as keep its volume of `count` disparities small enough."""
    tops, rows, owner = layout(left.shape, count, max_volume)
    if len(tops) == 1:
        return match(left, right, count)

    def tile(top: Array) -> tuple[Disparity, Mask]:
        own, other = (lax.dynamic_slice_in_dim(x, top, rows) for x in (left, right))
        return match(own, other, count)

    results = lax.map(tile, jnp.asarray(tops))
    return jax.tree.map(lambda x: x[owner, np.arange(len(left)) - tops[owner]], results)


def layout(
    size: tuple[int, ...], count: int, max_volume: int = MAX_VOLUME
) -> tuple[Int[np.ndarray, " tiles"], int, Int[np.ndarray, " h"]]:
    """Each tile's first row, the rows in a tile, and which tile each row is taken from."""
    height, width = size
    most = max(max_volume // (count * width), 3 * OVERLAP)
    if height <= most:
        return np.zeros(1, int), height, np.zeros(height, int)
    tiles = -(-height // (most - 2 * OVERLAP))
    kept = -(-height // tiles)
    rows = kept + 2 * OVERLAP
    tops = np.clip(kept * np.arange(tiles) - OVERLAP, 0, height - rows)
    return tops, rows, np.arange(height) // kept
