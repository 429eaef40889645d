"""Where each pixel of one frame lands in another."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from depth_motion.geometry import cameras


class Warp(NamedTuple):
    """For each pixel of a frame, its place in the other frame."""

    x: Float[Array, "n h w"]  # Clamped to the image, as is y.
    y: Float[Array, "n h w"]
    depth: Float[Array, "n h w"]  # Along the other camera's axis.
    in_view: Bool[Array, "n h w"]


def warp_pixels(
    depth: Float[Array, "n h w"],
    rotation: Float[Array, "n 3 3"],
    translation: Float[Array, "n #h #w 3"],
    intrinsics: Float[Array, "n 4"],
) -> Warp:
    """Lifts pixels to 3D, applies X -> rotation X + translation and projects them again."""
    _, h, w = depth.shape
    ray_x, ray_y = cameras.pixel_rays(intrinsics, (h, w))
    r = rotation[..., None, None]
    moved_x, moved_y, z = (
        depth * (r[:, i, 0] * ray_x + r[:, i, 1] * ray_y + r[:, i, 2]) + translation[..., i]
        for i in range(3)
    )
    x, y = cameras.project(moved_x, moved_y, z, intrinsics)
    in_view = (x >= 0) & (x < w - 1) & (y >= 0) & (y < h - 1) & (z > 0)
    return Warp(_clamp(x, w - 1), _clamp(y, h - 1), z, in_view)


def _clamp(coordinate: Float[Array, "n h w"], last: int) -> Float[Array, "n h w"]:
    # NaN fails the first comparison and becomes 0, which is safe to index with.
    return jnp.where(coordinate > 0, jnp.where(coordinate < last, coordinate, last), 0)
