"""Filling unknown disparities from along their rows."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

Rows = Float[Array, "*rows w"]


def row_neighbours(values: Rows, known: Bool[Array, "*rows w"]) -> tuple[Rows, Rows]:
    """The nearest known value at or left of each pixel, and at or right of it.

    Where only one side has one, both are that. A row with none keeps its values.
    """
    axis, width = values.ndim - 1, values.shape[-1]
    columns = jnp.arange(width)
    left = lax.cummax(jnp.where(known, columns, -1), axis)
    right = lax.cummin(jnp.where(known, columns, width), axis, reverse=True)
    right = jnp.where(right < width, right, jnp.where(left < 0, columns, left))
    left = jnp.where(left < 0, right, left)
    return jnp.take_along_axis(values, left, axis), jnp.take_along_axis(values, right, axis)


def fill_from_background(disparity: Rows, known: Bool[Array, "*rows w"]) -> Rows:
    """Gives each hole the farther of its two ends, since what was hidden lies behind."""
    return jnp.minimum(*row_neighbours(disparity, known))
