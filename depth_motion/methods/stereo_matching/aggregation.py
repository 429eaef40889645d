"""Cross-based cost aggregation (Zhang et al. 2009)."""

import itertools
from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int8

from depth_motion.methods.stereo_matching.costs import Grey, Volume
from depth_motion.ops.shift import shifter


def aggregate(
    cost: Volume, left: Grey, right: Grey, length: int, threshold: float, iterations: int
) -> Volume:
    """Averages each cost over the pixels that look like it in both views."""
    reach, directions = max(length - 1, 1), list(itertools.product((1, 0), (-1, 1)))
    own = [_arm(left, axis, sign, reach, threshold) for axis, sign in directions]
    theirs = [_arm(right, axis, sign, reach, threshold) for axis, sign in directions]
    other = shifter(jnp.stack(theirs), cost.shape[1])

    # Disparities do not mix, and one plane at a time stays in the cache.
    def plane(d: Array, volume: Volume) -> Volume:
        arms = dict(zip(directions, jnp.minimum(jnp.stack(own), other(-d)), strict=True))

        def support_sum(values: Grey) -> Grey:
            for axis in (1, 0):  # The horizontal arms of the pixels on the vertical arm.
                ahead = _neighbours(values, axis, reach, 0.0)
                for sign, distance in itertools.product((-1, 1), range(1, reach + 1)):
                    values += jnp.where(arms[axis, sign] >= distance, ahead(sign * distance), 0)
            return values

        before, share = volume[:, d], 1 / support_sum(jnp.ones_like(left))
        mean = lax.fori_loop(0, iterations, lambda _, values: share * support_sum(values), before)
        return volume.at[:, d].set(jnp.where(jnp.arange(left.shape[1]) >= d, mean, before))

    return lax.fori_loop(0, cost.shape[1], plane, jnp.asarray(cost))


def _arm(image: Grey, axis: int, sign: int, reach: int, threshold: float) -> Int8[Array, "h w"]:
    """How many pixels the arm covers. The next pixel always counts, if the image has one."""
    ahead = _neighbours(image, axis, reach, jnp.inf)
    growing, covered = jnp.ones(image.shape, bool), jnp.zeros(image.shape, jnp.int8)
    for distance in range(1, reach + 1):
        limit = threshold if distance > 1 else jnp.inf
        growing &= jnp.abs(ahead(sign * distance) - image) < limit
        covered += growing
    return covered


def _neighbours(x: Grey, axis: int, reach: int, fill: float) -> Callable[[int], Grey]:
    """A function that gives each pixel's neighbour at a distance along the axis."""
    pads = [(reach, reach) if axis == own else (0, 0) for own in (0, 1)]
    padded = lax.optimization_barrier(jnp.pad(x, pads, constant_values=fill))
    return lambda distance: lax.slice_in_dim(
        padded, reach + distance, reach + distance + x.shape[axis], axis=axis
    )
