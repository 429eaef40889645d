"""Tiny linear systems."""

import jax.numpy as jnp
from jaxtyping import Array, Float


def solve_positive_definite(
    matrix: Float[Array, "n k k"], vector: Float[Array, "n k"]
) -> Float[Array, "n k"]:
    """Gauss-Jordan elimination, written out so that it fuses and calls no solver library."""
    size = vector.shape[-1]
    system = jnp.concatenate([matrix, vector[..., None]], -1)
    for i in range(size):
        pivot_row = system[:, i, None] / system[:, i, i, None, None]
        is_pivot = (jnp.arange(size) == i)[:, None]
        system = jnp.where(is_pivot, pivot_row, system - system[:, :, i, None] * pivot_row)
    return system[..., -1]
