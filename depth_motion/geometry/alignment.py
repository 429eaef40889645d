"""Direct image alignment: the camera motion that best explains two frames, given depth.

This is robust inverse-compositional Gauss-Newton, coarse to fine. It takes a network's estimate
to a fraction of a pixel, on unseen video too. Depth must not be trained through the result:
without a gradient through the pose, depth absorbs the alignment's small biases.
"""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from depth_motion.geometry import cameras, rigid
from depth_motion.geometry.warp import warp_pixels
from depth_motion.ops import safe
from depth_motion.ops.resize import average_pool
from depth_motion.ops.sampling import sample_bilinear

Grey = Float[Array, "n h w"]
Pose = tuple[Float[Array, "n 3 3"], Float[Array, "n 3"]]  # Rotation and translation.

_OUTLIER_SCALE = 0.7  # In units of the mean absolute error, so moving objects get little say.
_DAMPING = 1e-3


def align(
    image: Grey,
    other: Grey,
    depth: Grey,
    intrinsics: Float[Array, "n 4"],
    other_from_image: Pose,
    factors: Sequence[int] = (1,),
    iterations: int = 3,
) -> Pose:
    """Refines a pose on images shrunk by each of `factors` in turn. It carries no gradient."""
    image, other, depth, intrinsics, pose = jax.lax.stop_gradient(
        (image, other, depth, intrinsics, other_from_image)
    )
    for factor in factors:
        small, small_other, inverse = (average_pool(x, factor) for x in (image, other, 1 / depth))
        camera = cameras.resize_intrinsics(intrinsics, image.shape[1:], small.shape[1:])
        step = partial(_step, small, small_other, 1 / inverse, camera)
        step = partial(step, _jacobian(small, inverse, camera))
        pose, _ = jax.lax.scan(step, pose, length=iterations)
    return pose


def _jacobian(
    image: Grey, inverse_depth: Grey, intrinsics: Float[Array, "n 4"]
) -> Float[Array, "n 6 pixels"]:
    """How each pixel's brightness changes with a small rotation and translation."""
    x, y = cameras.pixel_rays(intrinsics, image.shape[1:])
    down, across = jnp.gradient(image, axis=(1, 2))
    gx, gy = across * intrinsics[:, 0, None, None], down * intrinsics[:, 1, None, None]
    gz = -(gx * x + gy * y)
    turn = [y * gz - gy, gx - x * gz, x * gy - y * gx]
    move = [g * inverse_depth for g in (gx, gy, gz)]
    return jnp.stack(turn + move, 1).reshape(len(image), 6, -1)


def _step(
    image: Grey,
    other: Grey,
    depth: Grey,
    intrinsics: Float[Array, "n 4"],
    jacobian: Float[Array, "n 6 pixels"],
    pose: Pose,
    _: None,
) -> tuple[Pose, None]:
    rotation, translation = pose
    warp = warp_pixels(depth, rotation, translation[:, None, None], intrinsics)
    error = sample_bilinear(other, warp.x, warp.y) - image
    error, in_view = (x.reshape(len(image), -1) for x in (error, warp.in_view))

    def mean_in_view(x: Array) -> Array:
        return safe.masked_mean(x, in_view, extra=1)[:, None]

    error -= mean_in_view(error)  # The exposure may change between frames.
    scale = _OUTLIER_SCALE * mean_in_view(jnp.abs(error)) + 1e-4
    weighted = jacobian * (in_view / (1 + jnp.square(error / scale)))[:, None]
    hessian = jnp.einsum("nip,njp->nij", weighted, jacobian, precision="highest")
    gradient = jnp.einsum("nip,np->ni", weighted, error, precision="highest")
    hessian += jnp.eye(6) * (_DAMPING * hessian + 1e-3)
    update = solve_positive_definite(hessian, gradient)
    # The update moves this frame towards the warped one, so the pose takes its inverse.
    rotation = rigid.compose_rotations(rotation, rigid.rotation_from_angles(-update[:, :3]))
    return (rotation, translation - rigid.rotate(rotation, update[:, 3:])), None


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
