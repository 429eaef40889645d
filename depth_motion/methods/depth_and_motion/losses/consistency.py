"""Agreement between two frames once one is warped onto the other (Li et al. 2020, section 3.2).

Masked means divide by all pixels, as the published weights assume.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Bool, Float, Scalar

from depth_motion.geometry import rigid
from depth_motion.geometry.warp import Warp
from depth_motion.ops import safe
from depth_motion.ops.sampling import sample_bilinear
from depth_motion.ops.ssim import ssim, window_mean


class Visibility(NamedTuple):
    """How the warped points lie against the surface that the other frame sees."""

    other_depth: Float[Array, "n h w"]  # The other frame's depth where each pixel lands.
    depth_error: Float[Array, "n h w"]  # Positive where the point is in front of it.
    visible: Bool[Array, "n h w"]
    ssim_weight: Float[Array, "n h w"]


def visibility(warp: Warp, other_depth: Float[Array, "n h w"]) -> Visibility:
    """Finds the pixels that are not occluded in the other frame."""
    # Each direction trains its own depth; the other frame's is only a reference.
    resampled = sample_bilinear(stop_gradient(other_depth), warp.x, warp.y)
    error = resampled - warp.depth
    visible = warp.in_view & (error > 0)
    typical = safe.masked_mean(error**2, visible, extra=1)[:, None, None] + 1e-4
    weight = stop_gradient(warp.in_view * typical / (error**2 + typical))
    return Visibility(resampled, error, visible, weight)


def rgb(
    image: Float[Array, "n h w 3"], warped: Float[Array, "n h w 3"], visible: Bool[Array, "n h w"]
) -> Scalar:
    """The absolute colour difference: the first term of equation 7."""
    return jnp.mean(visible[..., None] * safe.absolute(warped - image))


def depth_consistency(seen: Visibility) -> Scalar:
    """The absolute depth difference."""
    return jnp.mean(seen.visible * safe.absolute(seen.depth_error))


def weighted_ssim(
    image: Float[Array, "n h w 3"], warped: Float[Array, "n h w 3"], weight: Float[Array, "n h w"]
) -> Scalar:
    """Structural dissimilarity whose window statistics ignore pixels of low weight.

    The second term of equation 7, with the released code's weights.
    """
    floor = 0.01  # Keeps the statistics defined in a window with no weight.
    weight = weight[..., None]
    window_weight = window_mean(weight)

    def weighted_mean(x: Array) -> Array:
        return window_mean((weight + floor) * x) / (window_weight + floor)

    similarity = ssim(image, warped, None, contrast_constant=9e-6, mean=weighted_mean)
    return jnp.mean(window_weight * jnp.clip((1 - similarity) / 2, 0, 1))


def rotation_cycle(forward: Float[Array, "n 3 3"], backward: Float[Array, "n 3 3"]) -> Scalar:
    """What is left of a rotation there and back, relative to their size (equation 6)."""

    def size(rotation: Array) -> Array:
        return jnp.square(rotation - jnp.eye(3)).mean((1, 2))

    round_trip = rigid.compose_rotations(forward, backward)
    return jnp.mean(size(round_trip) / (size(forward) + size(backward) + safe.EPSILON))


def translation_cycle(
    rotation: Float[Array, "n 3 3"],
    forward: Float[Array, "n h w 3"],
    backward: Float[Array, "n h w 3"],
    warp: Warp,
    visible: Bool[Array, "n h w"],
) -> Scalar:
    """What is left of each translation there and back, relative to their size (equation 6)."""
    # With a gradient through the coordinates, points could slide to wherever the fields agree.
    backward = sample_bilinear(backward, stop_gradient(warp.x), stop_gradient(warp.y))
    round_trip = safe.squared_norm(rigid.rotate(rotation, backward) + forward)
    size = safe.squared_norm(forward) + safe.squared_norm(backward) + safe.EPSILON
    return jnp.mean(visible * round_trip / size)


def relative_depth_consistency(
    depth: Float[Array, "n h w"], other_depth: Float[Array, "n h w"], warp: Warp
) -> Scalar:
    """The log depth difference, less its mean, for frames that each have their own scale."""
    x, y, other_depth = stop_gradient((warp.x, warp.y, other_depth))
    seen = sample_bilinear(other_depth, x, y)
    # Only depth learns from this term. Motion that did would hide the disagreement instead.
    moved = jnp.maximum(depth + stop_gradient(warp.depth - depth), 1e-3)
    difference = warp.in_view * jnp.log(seen / moved)
    offset = safe.masked_mean(difference, warp.in_view, extra=1)[:, None, None]
    return jnp.mean(warp.in_view * safe.absolute(difference - offset))
