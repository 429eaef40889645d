"""Rotations and rigid transforms. Products are at full precision, which a GPU's default is not."""

import jax.numpy as jnp
from jaxtyping import Array, Float

Rotation = Float[Array, "*batch 3 3"]


def rotation_from_angles(angles: Float[Array, "*batch 3"]) -> Rotation:
    """Rx(angles[0]) Ry(angles[1]) Rz(angles[2]): right-handed, in radians."""
    sx, sy, sz = jnp.moveaxis(jnp.sin(angles), -1, 0)
    cx, cy, cz = jnp.moveaxis(jnp.cos(angles), -1, 0)
    rows = [
        [cy * cz, -cy * sz, sy],
        [cx * sz + sx * sy * cz, cx * cz - sx * sy * sz, -sx * cy],
        [sx * sz - cx * sy * cz, sx * cz + cx * sy * sz, cx * cy],
    ]
    return jnp.stack([jnp.stack(row, -1) for row in rows], -2)


def compose_rotations(second: Rotation, first: Rotation) -> Rotation:
    """The rotation that applies `first`, then `second`."""
    return jnp.matmul(second, first, precision="highest")


def rotate(
    rotation: Float[Array, "n 3 3"], vectors: Float[Array, "n *points 3"]
) -> Float[Array, "n *points 3"]:
    """Rotates each sample's vectors by that sample's rotation."""
    rotation = jnp.expand_dims(rotation, range(1, vectors.ndim - 1))
    x, y, z = (rotation[..., i] * vectors[..., i, None] for i in range(3))
    return x + y + z


def transform_matrix(
    rotation: Rotation, translation: Float[Array, "*batch 3"]
) -> Float[Array, "*batch 4 4"]:
    """The homogeneous matrix of x -> rotation x + translation."""
    matrix = jnp.broadcast_to(jnp.eye(4), (*translation.shape[:-1], 4, 4))
    return matrix.at[..., :3, :3].set(rotation).at[..., :3, 3].set(translation)


def invert(
    rotation: Float[Array, "n 3 3"], translation: Float[Array, "n 3"]
) -> tuple[Float[Array, "n 3 3"], Float[Array, "n 3"]]:
    """The rotation and translation that undo these."""
    back = rotation.swapaxes(1, 2)
    return back, -rotate(back, translation)
