"""Arithmetic whose gradient stays finite at zero."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

# Differentiating x / (y + EPSILON) squares the denominator, and 1e-32 is still a normal float32.
EPSILON = 1e-16


def absolute(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """|x| with slope 0 at 0. `jnp.abs` has slope 1 there, which pushes exact zeros off."""
    return x * jnp.sign(x)


def squared_norm(x: Float[Array, "*shape c"]) -> Float[Array, "*shape"]:
    """The squared length along the last axis."""
    return channel_sum(x * x)


def norm(x: Float[Array, "*shape c"]) -> Float[Array, "*shape"]:
    """The length along the last axis."""
    return jnp.sqrt(squared_norm(x) + EPSILON)


def channel_sum(x: Float[Array, "*shape c"]) -> Float[Array, "*shape"]:
    """Sums a short last axis. Written out, it fuses with its neighbours; a reduction does not."""
    return sum((x[..., i] for i in range(1, x.shape[-1])), x[..., 0])


def masked_mean(
    values: Float[Array, "n *pixels"], mask: Bool[Array, "n *pixels"], extra: int = 0
) -> Float[Array, " n"]:
    """Each sample's mean where `mask` holds, as if with `extra` zeros more. Of nothing, 0."""
    axes = tuple(range(1, values.ndim))
    return jnp.where(mask, values, 0).sum(axes) / jnp.maximum(mask.sum(axes) + extra, 1)
