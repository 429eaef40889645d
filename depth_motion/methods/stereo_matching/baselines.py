"""The classical matchers, which need no training, as a model without parameters."""

from collections.abc import Callable
from functools import partial

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float
from ml_collections import ConfigDict

from depth_motion.errors import one_of
from depth_motion.geometry import block_matching
from depth_motion.io.images import Luma, Map
from depth_motion.methods.contract import Batch, Model, Params
from depth_motion.methods.stereo_matching import common, costs, refinement, stereo_method, tiling
from depth_motion.methods.stereo_matching.costs import Grey, Volume
from depth_motion.methods.stereo_matching.refinement import Disparity, Mask
from depth_motion.methods.stereo_matching.sgm import relax
from depth_motion.methods.stereo_matching.tiling import Matcher
from depth_motion.ops.holes import fill_from_background
from depth_motion.ops.shift import in_right_view, stack_shifts

_fill = jax.jit(fill_from_background)
_EXCLUDED = 1e9
# Felzenszwalb and Huttenlocher's constants.
_DATA_WEIGHT, _DATA_LIMIT, _SMOOTHNESS_LIMIT = 0.07, 15.0, 1.7
Messages = Float[Array, "4 h d w"]  # Arriving from above, below, the left and the right.


def build(config: ConfigDict) -> Model:
    constants = common.constants(config.stereo)

    def census(left: Grey, right: Grey, count: int) -> tuple[Disparity, Mask]:
        cost = costs.census(left, right, count)
        return stereo_method.match(cost, costs.CENSUS_BITS, left, right, constants)

    name, matchers = config.model.matcher, MATCHERS | {"census": census}
    one_of([*OPENCV_MATCHERS, *matchers], name, "model.matcher")
    if name in OPENCV_MATCHERS:
        on_host = partial(_opencv, name)
        return Model(predict=on_host, traceable=False, **common.SHARED_FIELDS)

    def predict(params: Params, batch: Batch) -> Batch:
        return common.predict(matchers[name], batch, standardised=name == "census", volumes=4)

    return Model(predict=predict, **common.SHARED_FIELDS)


def _opencv(name: str, params: Params, batch: Batch) -> Batch:
    """OpenCV compiles nothing, so it gets each pair without its padding."""
    matcher = OPENCV_MATCHERS[name](-(-batch["disparities"].shape[-1] // 16) * 16)
    disparity = np.full(batch["left"].shape, -1, np.float32)
    for n, (height, width) in enumerate(batch["filled"].astype(int)):
        own = np.s_[n, :height, :width]
        disparity[own] = run_opencv(matcher, batch["left"][own], batch["right"][own])
    valid = np.stack([in_both_views(own) for own in disparity])
    return {"disparity": _fill(disparity, disparity >= 0).clip(0), "valid": valid}


def run_opencv(matcher: cv2.StereoMatcher, left: Luma, right: Luma) -> Map:
    """`block_matching.run`, in tiles if the pair is large."""
    (height, width), count = left.shape, matcher.getNumDisparities()
    tops, rows, owner = tiling.layout((height, block_matching.margin(matcher) + width), count)
    tiles = [block_matching.run(matcher, *(x[y : y + rows] for x in (left, right))) for y in tops]
    return np.stack(tiles)[owner, np.arange(height) - tops[owner]]


def in_both_views(disparity: Map) -> Bool[np.ndarray, "h w"]:
    """Of OpenCV's result. Left of a pixel that matches the right view's edge, nothing can match."""
    columns = np.arange(disparity.shape[1])
    outside = (disparity >= 0) & (columns - disparity < 0)
    return (disparity >= 0) & (columns > np.where(outside, columns, -1).max(1, keepdims=True))


def winner_take_all(cost: Volume) -> tuple[Disparity, Mask]:
    """The winner at each pixel, and whether the right view agrees."""
    cost = jnp.where(in_right_view(*cost.shape[1:]), cost, _EXCLUDED)
    winner, from_right = refinement.winners(cost)
    correct, _ = refinement.left_right_check(winner, from_right, cost.shape[1])
    return winner.astype(jnp.float32), correct


def belief_propagation(
    left: Grey, right: Grey, count: int, levels: int = 5, iterations: int = 5
) -> Volume:
    """The final costs of coarse-to-fine min-sum belief propagation, on intensities in 0-255."""
    difference = jnp.abs(left[:, None] - stack_shifts(right, count))
    difference = jnp.where(in_right_view(*difference.shape[1:]), difference, _DATA_LIMIT)
    pyramid = [_DATA_WEIGHT * jnp.minimum(difference, _DATA_LIMIT)]
    for _ in range(levels - 1):
        height, _, width = pyramid[-1].shape
        even = jnp.pad(pyramid[-1], ((0, height % 2), (0, 0), (0, width % 2)))
        rows = even[::2] + even[1::2]
        pyramid.append(rows[..., ::2] + rows[..., 1::2])

    messages = jnp.zeros((4, *pyramid[-1].shape))
    for data in reversed(pyramid):
        messages = messages.repeat(2, 1).repeat(2, 3)[:, : data.shape[0], :, : data.shape[2]]
        messages = lax.fori_loop(0, iterations, partial(_pass_messages, data), messages)
    return pyramid[0] + sum(jnp.unstack(messages))


def _pass_messages(data: Volume, _: Array, messages: Messages) -> Messages:
    belief = sum(jnp.unstack(messages), data)

    def sent(back: int, down: int, across: int) -> Volume:
        message = relax(belief - messages[back], 1.0, 1.0, _SMOOTHNESS_LIMIT)
        return lax.pad(message, 0.0, [(down, -down, 0), (0, 0, 0), (across, -across, 0)])

    return jnp.stack([sent(1, 1, 0), sent(0, -1, 0), sent(3, 0, 1), sent(2, 0, -1)])


OPENCV_MATCHERS: dict[str, Callable[[int], cv2.StereoMatcher]] = {
    "bm": block_matching.create_bm,
    "sgbm": block_matching.create_sgbm,
}
# These take intensities in 0-255.
MATCHERS: dict[str, Matcher] = {
    "ssd": lambda left, right, count: winner_take_all(costs.squared_difference(left, right, count)),
    "ncc": lambda left, right, count: winner_take_all(
        costs.normalised_correlation(left / 128 - 1, right / 128 - 1, count)
    ),
    "bp": lambda left, right, count: winner_take_all(belief_propagation(left, right, count)),
}
