"""The road under a camera that is mounted on a vehicle."""

from typing import NamedTuple

import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, ArrayLike, Bool, Float

from depth_motion.geometry import cameras

_HALF_WIDTH = 2.0  # Of the strip ahead that is taken for road, in camera heights.
_NEAR_PART = 0.3  # The strip starts this far from the horizon towards the image's bottom.


class Ground(NamedTuple):
    """A level plane, in the units of the depth that it was fitted to."""

    camera_height: Float[Array, " n"]
    inverse_depth: Float[Array, "n h w"]  # Zero at and above the horizon.
    is_road: Bool[Array, "n h w"]  # The strip ahead, up to the horizon.


def fit_ground(
    inverse_depth: Float[Array, "n h w"], intrinsics: Float[Array, "n 4"], pitch: ArrayLike = 0.0
) -> Ground:
    """Fits the camera's height to the strip ahead, given its downward `pitch` in radians.

    The fit keeps its gradient. Held fixed, it would let a loss pull the road nearer for ever.
    """
    x, y = cameras.pixel_rays(intrinsics, inverse_depth.shape[1:])
    drop = jnp.maximum(y * jnp.cos(pitch) + jnp.sin(pitch), 0)  # Of each ray, per unit of depth.
    strip = jnp.abs(x) < _HALF_WIDTH * drop
    road = strip & (drop > _NEAR_PART * drop[:, -1:])
    log_heights = jnp.log(jnp.maximum(drop, 1e-6) / inverse_depth)
    weights = road.astype(jnp.float32)
    for _ in range(3):  # Reweighting tends to the median, which a car in the strip barely moves.
        total = weights.sum((1, 2), keepdims=True) + 1e-6
        log_height = (weights * log_heights).sum((1, 2), keepdims=True) / total
        weights = stop_gradient(road / (jnp.abs(log_heights - log_height) + 0.05))
    height = jnp.exp(log_height)
    return Ground(height[:, 0, 0], jnp.broadcast_to(drop / height, inverse_depth.shape), strip)
