"""Priors on a single depth map. None of them depends on its scale."""

import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float, Scalar

from depth_motion.ops import safe

Depth = Float[Array, "n h w"]


def smoothness(depth: Depth, image: Float[Array, "n h w 3"]) -> Scalar:
    """Steps in mean-normalised inverse depth, which cost less at the image's edges."""
    inverse = 1 / depth
    inverse /= inverse.mean((1, 2), keepdims=True)

    def along(axis: int) -> Scalar:
        edge = safe.channel_sum(jnp.abs(jnp.diff(image, axis=axis))) / 3
        return jnp.mean(safe.absolute(jnp.diff(inverse, axis=axis)) * jnp.exp(-edge))

    return along(1) + along(2)


def inverse_variance(depth: Depth) -> Scalar:
    """Grows as depth becomes constant."""
    return 1 / (jnp.mean(jnp.square(depth / depth.mean() - 1)) + 1e-12)


def below_ground(inverse_depth: Depth, ground_inverse_depth: Depth) -> Scalar:
    """How far points lie under the road, where a car that keeps pace would otherwise be put."""
    tolerance = 0.03
    log_ratio = jnp.log(jnp.maximum(ground_inverse_depth, 1e-6) / inverse_depth)
    return jnp.mean(jnp.maximum(log_ratio - tolerance, 0))


def upright(inverse_depth: Depth, moving: Depth) -> Scalar:
    """Moving things stand up: each of their pixels takes the depth of the one below it.

    Video cannot tell the depth of something that keeps pace, but the road that it stands on can.
    """
    log_inverse = jnp.log(inverse_depth)
    step = log_inverse[:, :-1] - stop_gradient(log_inverse[:, 1:])
    return jnp.mean(stop_gradient(moving[:, :-1]) * safe.absolute(step))
