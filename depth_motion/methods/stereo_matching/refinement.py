"""From the winning disparities to a dense and smooth map."""

import math

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Real

from depth_motion.ops.holes import row_neighbours
from depth_motion.ops.shift import shifter

Whole = Int[Array, "h w"]
Disparity = Float[Array, "h w"]
Mask = Bool[Array, "h w"]

# The steps of the 16 rays, as (down, across).
RAYS = [(y, x) for y in range(-2, 3) for x in range(-2, 3) if math.gcd(y, x) == 1]


def winners(cost: Real[Array, "h d w"]) -> tuple[Whole, Whole]:
    """Winner takes all: for each left pixel, and under the same costs for each right one."""
    _, count, width = cost.shape

    # A plane at a time stays in the cache, where `argmin` over the middle axis would not.
    def compare(d: Array, best: list[tuple[Array, Whole]]) -> list[tuple[Array, Whole]]:
        plane = lax.optimization_barrier(cost[:, d])
        inside = jnp.arange(width) + d < width
        candidates = (plane, jnp.array(True)), (shifter(plane, count)(d), inside)
        return [
            (jnp.where(wins := exists & (new < least), new, least), jnp.where(wins, d, winner))
            for (new, exists), (least, winner) in zip(candidates, best, strict=True)
        ]

    start = cost[:, 0], jnp.zeros((len(cost), width), jnp.int16)
    (_, left), (_, right) = lax.fori_loop(jnp.int16(1), jnp.int16(count), compare, [start] * 2)
    return left.astype(jnp.int32), right.astype(jnp.int32)


def left_right_check(left: Whole, right: Whole, count: int) -> tuple[Mask, Mask]:
    """Which pixels are correct, and which are mismatched. The rest are occluded."""
    rows, columns = jnp.indices(left.shape)
    inside = left <= columns
    correct = inside & (jnp.abs(left - jnp.take_along_axis(right, columns - left, 1, "clip")) <= 1)
    # A left pixel has a disparity that passes if some right pixel points to within one of it.
    passing = (right + jnp.arange(-1, 2)[:, None, None]).clip(0, count - 1)
    seen = jnp.zeros(left.shape, bool).at[rows, columns + passing].set(True, mode="drop")
    return correct, inside & seen & ~correct


def interpolate(disparity: Whole, correct: Mask, mismatched: Mask) -> Whole:
    """Occlusions copy the background on their left; mismatches take the median around them."""
    values = disparity.astype(jnp.float32)
    values = jnp.where(mismatched, values, row_neighbours(values, correct)[0])
    hidden = jnp.where(mismatched, jnp.nan, values)
    found = [_first_along(hidden, *step) for step in RAYS]
    median = _median(found)
    return jnp.where(mismatched & jnp.isfinite(median), median, values).astype(disparity.dtype)


def subpixel(disparity: Whole, cost: Real[Array, "h d w"]) -> Disparity:
    """Moves to the vertex of the parabola through the three nearest costs."""
    count, width = cost.shape[1:]
    around = (disparity[:, None] + jnp.arange(-1, 2)[:, None]).clip(0, count - 1)
    costs = jnp.take_along_axis(cost, around, 1).astype(jnp.float32)
    lower, middle, higher = jnp.unstack(costs, axis=1)
    curvature = higher - 2 * middle + lower
    exists = (disparity > 0) & (disparity < jnp.minimum(count - 1, jnp.arange(width)))
    offset = ((higher - lower) / (2 * curvature)).clip(-1, 1)
    return disparity - jnp.where(exists & (curvature > 0), offset, 0)


def median_filter(disparity: Disparity, radius: int = 2) -> Disparity:
    """The median of the neighbours inside the image."""
    (height, width), side = disparity.shape, 2 * radius + 1
    padded = jnp.pad(disparity, radius, constant_values=jnp.inf)
    return _median([padded[y : y + height, x : x + width] for y, x in np.ndindex(side, side)])


def bilateral_filter(disparity: Disparity, sigma: float, threshold: float) -> Disparity:
    """A Gaussian mean over the neighbours whose disparity is within `threshold`."""
    (height, width), radius = disparity.shape, math.ceil(3 * sigma)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2).astype(np.float32)
    padded = jnp.pad(disparity, radius, constant_values=jnp.inf)

    zeros = jnp.zeros_like(disparity)

    def add_row(y: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        rows, total, mass = lax.dynamic_slice_in_dim(padded, y, height), zeros, zeros
        for x, weight in enumerate(weights.tolist()):
            difference = rows[:, x : x + width] - disparity
            near = jnp.abs(difference) < threshold
            total += jnp.where(near, weight * difference, 0)
            mass += jnp.where(near, weight, 0)
        row_weight = jnp.asarray(weights)[y]
        return sums[0] + row_weight * total, sums[1] + row_weight * mass

    total, mass = lax.fori_loop(0, len(weights), add_row, (zeros, zeros))
    return disparity + total / mass


def _first_along(values: Disparity, down: int, across: int) -> Disparity:
    """The first value that is not NaN on the ray from each pixel, or infinity outside."""
    if down == 0:
        return _first_along(values.T, across, 0).T
    reach = abs(down)

    def step(ahead: Array, row: Array) -> tuple[Array, Array]:
        seen = lax.pad(ahead[0], jnp.float32(jnp.inf), [(-across, across, 0)])
        row = jnp.where(jnp.isnan(row), seen, row)
        return jnp.concatenate([ahead[1:], row[None]]), row

    return lax.scan(step, jnp.full((reach, values.shape[1]), jnp.inf), values, reverse=down > 0)[1]


def _median(values: list[Disparity]) -> Disparity:
    """The upper median of the finite values. Counting is far quicker than XLA's sort."""
    stack = jnp.stack(values)
    rank = sum((value < jnp.inf).astype(jnp.float32) for value in values) // 2
    below = sum((value < stack).astype(jnp.float32) for value in values)
    return jnp.where(below <= rank, stack, -jnp.inf).max(0)
