"""Photometric error against a frame's neighbours, keeping the best one (Godard et al. 2019)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from depth_motion.geometry.warp import warp_pixels
from depth_motion.ops import safe
from depth_motion.ops.sampling import sample_bilinear
from depth_motion.ops.ssim import ssim

SSIM_SHARE = 0.85
_NO_NEIGHBOUR = 10.0  # Larger than any error.


class Views(NamedTuple):
    """Frames and their neighbours at one resolution."""

    image: Float[Array, "n h w c"]
    neighbours: Float[Array, "sides n h w c"]
    exists: Bool[Array, "sides n"]  # The ends of a video have a neighbour on one side only.
    intrinsics: Float[Array, "n 4"]


@jax.jit  # So that all channels share one trace.
def photometric_error(
    image: Float[Array, "n h w"], warped: Float[Array, "n h w"]
) -> Float[Array, "n h-2 w-2"]:
    """For one channel, a mix of structural dissimilarity and absolute difference, from 0 to 1."""
    difference = safe.absolute(image - warped)[:, 1:-1, 1:-1]
    return SSIM_SHARE * (1 - ssim(image, warped)) / 2 + (1 - SSIM_SHARE) * difference


def errors(
    views: Views,
    depth: Float[Array, "n h w"],
    rotations: Float[Array, "sides n 3 3"],
    translations: Float[Array, "sides n #h #w 3"],
) -> Float[Array, "sides n h-2 w-2"]:
    """The error of each neighbour, warped onto its frame."""

    def one_side(neighbour: Array, depth: Array, rotation: Array, translation: Array) -> Array:
        warp = warp_pixels(depth, rotation, translation, views.intrinsics)

        # Whole planes vectorise; three interleaved channels do not. Under `vmap`, the gradient
        # would sum over them in a reduction, which XLA's CPU backend is slow at.
        planes = zip(*(jnp.unstack(x, axis=-1) for x in (views.image, neighbour)), strict=True)
        first, *rest = (photometric_error(a, sample_bilinear(b, warp.x, warp.y)) for a, b in planes)
        return sum(rest, first) / neighbour.shape[-1]

    # Left to `vmap`, the gradient would sum over the sides for each of X, Y and Z, not once.
    depths = jnp.broadcast_to(depth, (len(rotations), *depth.shape))
    return jax.vmap(one_side)(views.neighbours, depths, rotations, translations)


def min_reprojection(
    error: Float[Array, "sides n h w"], exists: Bool[Array, "sides n"]
) -> Float[Array, "n h w"]:
    """The least error at each pixel (their equation 4), since one side usually sees it."""
    first, *others = jnp.where(exists[..., None, None], error, _NO_NEIGHBOUR)
    for other in others:
        first = jnp.where(other < first, other, first)
    return first
