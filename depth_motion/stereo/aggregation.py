"""Cross-based cost aggregation (Zhang et al. 2009)."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int8

from depth_motion.ops.shift import in_right_view, stack_shifts
from depth_motion.stereo.costs import Grey, Volume


def aggregate(
    cost: Volume, left: Grey, right: Grey, length: int, threshold: float, iterations: int
) -> Volume:
    """Averages each cost over the pixels that look like it in both views."""
    count, width = cost.shape[1:]
    length = max(length, 2)
    arms = {
        (axis, sign): jnp.minimum(
            _arm(left, axis, sign, length, threshold)[:, None],
            stack_shifts(_arm(right, axis, sign, length, threshold), count),
        )
        for axis in (0, -1)
        for sign in (-1, 1)
    }

    def support_sum(values: Volume) -> Volume:
        for axis in (-1, 0):  # The horizontal arms of the pixels on the vertical arm.
            total = values
            for sign in (-1, 1):
                for distance in range(1, length):
                    neighbour = _ahead(values, axis, sign * distance, 0)
                    total += jnp.where(arms[axis, sign] >= distance, neighbour, 0)
            values = lax.optimization_barrier(total)
        return values

    share = 1 / support_sum(jnp.ones_like(cost))
    mean = lax.fori_loop(0, iterations, lambda _, values: share * support_sum(values), cost)
    return jnp.where(in_right_view(count, width), mean, cost)


def _arm(image: Grey, axis: int, sign: int, length: int, threshold: float) -> Int8[Array, "h w"]:
    """How many pixels the arm reaches. The next pixel always counts, if the image has one."""
    growing, reach = jnp.ones(image.shape, bool), jnp.zeros(image.shape, jnp.int8)
    for distance in range(1, length):
        difference = jnp.abs(_ahead(image, axis, sign * distance, jnp.inf) - image)
        growing &= difference < (threshold if distance > 1 else jnp.inf)
        reach += growing
    return reach


def _ahead(x: Array, axis: int, distance: int, fill: float) -> Array:
    pads = [(0, 0, 0)] * x.ndim
    pads[axis] = (-distance, distance, 0)
    return lax.pad(x, jnp.array(fill, x.dtype), pads)
