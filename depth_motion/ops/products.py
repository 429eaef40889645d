"""Matrix products of bfloat16 in a float32 network."""

from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from depth_motion.ops.platforms import by_platform


def dot_general(a: Array, b: Array, dimensions: Any, **options: Any) -> Array:
    """`lax.dot_general`, with a float32 result.

    XLA uses a CPU's bfloat16 instructions only for products that give float32. On a GPU the
    gradients of those are float32 products, so there the result is widened afterwards.
    """
    product: Any = partial(lax.dot_general, dimension_numbers=dimensions, **options)
    if a.dtype == jnp.float32:
        return product(a, b)
    cpu = partial(product, preferred_element_type=jnp.float32)
    return by_platform(a, b, cpu=cpu, default=lambda a, b: product(a, b).astype("float32"))


def matmul(a: Array, b: Array) -> Array:
    """`a @ b` for stacks of matrices, likewise."""
    stacked = tuple(range(a.ndim - 2))
    return dot_general(a, b, (((a.ndim - 1,), (b.ndim - 2,)), (stacked, stacked)))
