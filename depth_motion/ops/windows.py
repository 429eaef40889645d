"""Weighted sums over sliding windows."""

from collections.abc import Sequence

import numpy as np
from jax import lax
from jaxtyping import Array, Float


def gaussian(sigma: float, radius: int) -> Float[np.ndarray, " taps"]:
    """Weights that sum to 1."""
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return (weights / weights.sum()).astype(np.float32)


def filter_valid(x: Array, weights: Float[np.ndarray, " taps"], axes: Sequence[int]) -> Array:
    """Applies `weights` along each axis in turn, to the windows that lie inside."""
    for axis in axes:
        length = x.shape[axis] - len(weights) + 1
        first, *rest = (
            weight * lax.slice_in_dim(x, tap, tap + length, axis=axis)
            for tap, weight in enumerate(weights.tolist())
        )
        # Without the barrier, XLA fuses the passes and repeats the first for each tap.
        x = lax.optimization_barrier(sum(rest, first))
    return x


def filter_same(x: Array, weights: Float[np.ndarray, " taps"], axes: Sequence[int]) -> Array:
    """`filter_valid` with the edges repeated, which keeps the size."""
    for axis in axes:
        length, radius = x.shape[axis], len(weights) // 2
        ends = (lax.slice_in_dim(x, i, i + 1, axis=axis) for i in (0, length - 1))
        before, after = (end.repeat(radius, axis) for end in ends)
        x = filter_valid(lax.concatenate([before, x, after], axis % x.ndim), weights, [axis])
    return x
