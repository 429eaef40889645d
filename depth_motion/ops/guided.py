"""Enlarging a coarse map so that its steps lie on the image's edges."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from depth_motion.ops.resize import resize
from depth_motion.ops.windows import filter_same, filter_valid

Maps = Float[Array, "n h w"]

_COLOUR_STEP = 0.12  # At which a neighbour counts a quarter.
_BEND = 0.012  # The relative departure from a plane at which half of the filter acts.


def guided_upsample(
    inverse_depth: Float[Array, "n low_h low_w"], image: Float[Array, "n h w 3"]
) -> Maps:
    """Joint bilateral filtering (Kopf et al. 2007), in passes of ever nearer neighbours."""
    smooth = sharp = resize(inverse_depth, image.shape[1:3])
    colours = jnp.unstack(image, axis=-1)
    for reach in (4, 2, 1):
        total, count = sharp, jnp.ones(())
        around = [_neighbours(own, reach) for own in (sharp, *colours)]
        for value, *others in zip(*around, strict=True):
            distance = sum(jnp.square(a - b) for a, b in zip(colours, others, strict=True))
            weight = 1 / (1 + distance / _COLOUR_STEP**2) ** 2
            total, count = total + weight * value, count + weight
        sharp = lax.optimization_barrier(total / count)
    # Inverse depth is linear on a plane, where the filter would only copy the texture.
    box = np.full(3, 1 / 3)
    bend = jnp.abs(filter_valid(inverse_depth, box, (1, 2)) / inverse_depth[:, 1:-1, 1:-1] - 1)
    bend = jnp.pad(bend, ((0, 0), (1, 1), (1, 1)), "edge")
    share = resize((filter_same(bend, box, (1, 2)) / _BEND - 0.5).clip(0, 1), image.shape[1:3])
    return smooth + share * (sharp - smooth)


def _neighbours(values: Maps, reach: int) -> list[Maps]:
    _, height, width = values.shape
    padded = jnp.pad(values, ((0, 0), (reach, reach), (reach, reach)), "edge")
    corners = [(reach * y, reach * x) for y, x in np.ndindex(3, 3) if (y, x) != (1, 1)]
    return [padded[:, y : y + height, x : x + width] for y, x in corners]
