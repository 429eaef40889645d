"""Matchers that need no training."""

from collections.abc import Callable
from functools import partial

import cv2
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from depth_motion.io.images import Luma, Map
from depth_motion.ops.shift import in_right_view, stack_shifts
from depth_motion.stereo import bands, costs, refinement, sgm
from depth_motion.stereo.bands import Matcher
from depth_motion.stereo.costs import Grey, Volume
from depth_motion.stereo.refinement import Disparity, Mask

_EXCLUDED = 1e9
# Felzenszwalb and Huttenlocher's constants.
_DATA_WEIGHT, _DATA_LIMIT, _SMOOTHNESS_LIMIT = 0.07, 15.0, 1.7
Messages = Float[Array, "4 h d w"]  # Arriving from above, below, the left and the right.


def create_bm(count: int) -> cv2.StereoMatcher:
    """Block matching on clipped Sobel responses."""
    matcher = cv2.StereoBM.create(count, blockSize=15)
    matcher.setPreFilterType(cv2.StereoBM_PREFILTER_XSOBEL)
    matcher.setPreFilterCap(31)
    matcher.setUniquenessRatio(15)
    matcher.setTextureThreshold(0)
    return matcher


def create_sgbm(count: int, mode: int = cv2.STEREO_SGBM_MODE_HH) -> cv2.StereoMatcher:
    """By default with eight paths, and the penalties that OpenCV suggests for 5x5 blocks."""
    return cv2.StereoSGBM.create(
        0, count, 5, 200, 800, disp12MaxDiff=1, preFilterCap=63, uniquenessRatio=10,
        speckleWindowSize=100, speckleRange=2, mode=mode,
    )  # fmt: skip


def run_opencv(matcher: cv2.StereoMatcher, left: Luma, right: Luma) -> Map:
    """Disparity in pixels; negative where it is rejected."""
    # OpenCV leaves out the range on the left, and block matching half a block on every side.
    rim = matcher.getBlockSize() // 2 * isinstance(matcher, cv2.StereoBM)
    margin, (height, width) = matcher.getNumDisparities() + rim, left.shape
    tops, rows, owner = bands.layout((height, margin + width), matcher.getNumDisparities())

    def band(top: int) -> np.ndarray:
        views = (x[top : top + rows] for x in (left, right))
        padded = (np.pad(x, ((rim, rim), (margin, rim)), mode="edge") for x in views)
        return matcher.compute(*padded)[rim : rim + rows, margin : margin + width]

    disparity = np.stack(list(map(band, tops)))[owner, np.arange(height) - tops[owner]]
    return disparity.astype(np.float32) / 16


def in_both_views(disparity: Map) -> Bool[np.ndarray, "h w"]:
    """Of OpenCV's result. Left of a pixel that matches the right view's edge, nothing can match."""
    columns = np.arange(disparity.shape[1])
    outside = (disparity >= 0) & (columns - disparity < 0)
    return (disparity >= 0) & (columns > np.where(outside, columns, -1).max(1, keepdims=True))


def cheapest(cost: Volume) -> tuple[Disparity, Mask]:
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
        message = sgm.relax(belief - messages[back], 1.0, 1.0, _SMOOTHNESS_LIMIT)
        return lax.pad(message, 0.0, [(down, -down, 0), (0, 0, 0), (across, -across, 0)])

    return jnp.stack([sent(1, 1, 0), sent(0, -1, 0), sent(3, 0, 1), sent(2, 0, -1)])


OPENCV_MATCHERS: dict[str, Callable[[int], cv2.StereoMatcher]] = {
    "bm": create_bm,
    "sgbm": create_sgbm,
}
# These take intensities in 0-255.
MATCHERS: dict[str, Matcher] = {
    "ssd": lambda left, right, count: cheapest(costs.squared_difference(left, right, count)),
    "ncc": lambda left, right, count: cheapest(
        costs.normalised_correlation(left / 128 - 1, right / 128 - 1, count)
    ),
    "bp": lambda left, right, count: cheapest(belief_propagation(left, right, count)),
}
