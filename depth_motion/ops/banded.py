"""Products with a constant matrix that has only a few entries in each row and column."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from depth_motion.ops.platforms import by_platform

Band = Float[np.ndarray, "old new"]


def apply_band(x: Array, matrix: Band, axis: int) -> Array:
    """Multiplies one axis of `x` by the matrix, at full precision.

    A CPU is quickest with a dense product. For a GPU, XLA fails to compile that at full precision,
    and a few gathers fuse with their neighbours.
    """
    dense, sparse = (partial(form, matrix=matrix, axis=axis) for form in (_dense, by_gathers))
    return by_platform(x, cpu=dense, default=sparse)


def by_gathers(x: Array, matrix: Band, axis: int) -> Array:
    """The GPU's form. Its gradient is the same with the transposed matrix, and so no scatter."""
    product = jax.custom_vjp(partial(_gathered, matrix=matrix, axis=axis))
    product.defvjp(
        lambda x: (product(x), None), lambda _, grad: (by_gathers(grad, matrix.T, axis),)
    )
    return product(x)


def _dense(x: Array, matrix: Band, axis: int) -> Array:
    return jnp.moveaxis(jnp.tensordot(x, matrix.astype(x.dtype), (axis, 0)), -1, axis)


def _gathered(x: Array, matrix: Band, axis: int) -> Array:
    taps = int((matrix != 0).sum(0).max())
    sources = np.argsort(matrix == 0, axis=0, kind="stable")[:taps].astype(np.int32)
    weights = np.take_along_axis(matrix, sources, 0)
    weights = weights.reshape(*weights.shape, *[1] * (x.ndim - axis - 1))
    read = jnp.take(x, sources, axis, mode="clip")
    return (read * weights).sum(axis).astype(x.dtype)
