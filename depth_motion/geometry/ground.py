"""The road under a camera that is mounted on a vehicle, on a device or on the host."""

from typing import Any, NamedTuple

from jax.lax import stop_gradient
from jaxtyping import Array, Bool, Float

from depth_motion.geometry import cameras

_HALF_WIDTH = 2.0  # Of the strip ahead that is taken for road, in camera heights.
_NEAR_PART = 0.3  # The strip starts this far from the horizon towards the image's bottom.


class Ground(NamedTuple):
    """A level plane, in the units of the depth that it was fitted to."""

    camera_height: Float[Array, " n"]
    inverse_depth: Float[Array, "n h w"]  # Zero at and above the horizon.
    is_road: Bool[Array, "n h w"]  # The strip ahead, up to the horizon.


def road_pitch(direction: Any, usual: float) -> Any:
    """A vehicle travels along the road, so its directions [n, 3] show how far it looks down."""
    xp, down, ahead = direction.__array_namespace__(), direction[:, 1], direction[:, 2]
    return xp.where(abs(ahead) > 0.95, -down * xp.sign(ahead), usual)[:, None, None]


def fit_ground(inverse_depth: Any, intrinsics: Any, pitch: Any = 0.0) -> Ground:
    """Fits the camera's height to the strip ahead, given its downward `pitch` in radians.

    The fit keeps its gradient. Held fixed, it would let a loss pull the road nearer for ever.
    """
    xp = inverse_depth.__array_namespace__()
    x, y = cameras.pixel_rays(intrinsics, inverse_depth.shape[1:])
    drop = xp.maximum(y * xp.cos(pitch) + xp.sin(pitch), 0)  # Of each ray, per unit of depth.
    strip = xp.abs(x) < _HALF_WIDTH * drop
    road = strip & (drop > _NEAR_PART * drop[:, -1:])
    log_heights = xp.log(xp.maximum(drop, 1e-6) / inverse_depth)
    weights = road.astype(xp.float32)
    for _ in range(3):  # Reweighting tends to the median, which a car in the strip barely moves.
        total = weights.sum((1, 2), keepdims=True) + 1e-6
        log_height = (weights * log_heights).sum((1, 2), keepdims=True) / total
        weights = stop_gradient(road / (xp.abs(log_heights - log_height) + 0.05))
    height = xp.exp(log_height)
    return Ground(height[:, 0, 0], xp.broadcast_to(drop / height, inverse_depth.shape), strip)
