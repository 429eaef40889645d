"""Whole-pixel shifts along rows, for cost volumes and the selection layer.

The last axis is the width. A volume has its disparities just before that.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, ScalarLike, Shaped


def shifter(x: Shaped[Array, "*rows w"], reach: int) -> Callable[[ArrayLike], Array]:
    """A function of d, up to `reach` either way, that reads x at column + d. Edges repeat."""
    ends = (jnp.repeat(end, reach, -1) for end in (x[..., :1], x[..., -1:]))
    padded = jnp.concatenate([next(ends), x, next(ends)], -1)
    return lambda d: lax.dynamic_slice_in_dim(padded, jnp.add(d, reach), x.shape[-1], -1)


def stack_shifts(right: Shaped[Array, "*rows w"], count: int) -> Shaped[Array, "*rows count w"]:
    """What each left pixel sees in the right view at each disparity: right[x - d]."""
    return jax.vmap(shifter(right, count), out_axes=-2)(-jnp.arange(count))


def seen_from_right(
    volume: Shaped[Array, "*rows d w"], fill: ScalarLike
) -> Shaped[Array, "*rows d w"]:
    """A left view's volume by the right view's columns: volume[d, x + d], or else `fill`."""
    *rows, count, width = volume.shape
    # Reading padded planes as if each were one longer starts each a column later than the last.
    unpadded = [(0, 0)] * len(rows)
    padded = jnp.pad(volume, [*unpadded, (0, 1), (0, count)], constant_values=fill)
    flat = padded.reshape(*rows, -1)[..., : count * (width + count + 1)]
    return flat.reshape(*rows, count, -1)[..., :width]


def in_right_view(count: int, width: int) -> Bool[Array, "count width"]:
    """Whether the match of a left column at a disparity lies inside the right image."""
    return jnp.arange(width) >= jnp.arange(count)[:, None]
