"""A quick look at a pair before matching it: is it rectified, and how far do things shift?"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from depth_motion.geometry import block_matching
from depth_motion.io.images import Luma

_FEATURE_WIDTH, _DENSE_WIDTH = 640, 320
_MIN_MATCHES, _MIN_AGREEING = 12, 4
_MOST_BELOW_ZERO = 1 / 6  # Of the width. Beyond it, a match is more likely a repeated pattern.
_TEXTURED = 150  # With this many features in each image, a true pair has matches.


class SearchRange(NamedTuple):
    """In the pair's own pixels."""

    largest: float  # A disparity that surely occurs.
    disparities: int  # A range that covers the pair with room to spare.
    below_zero: int  # How far the range has to reach that way, as when the cameras converge.
    fault: str  # Why the pair cannot be matched, if so.


def estimate_range(left: Luma, right: Luma) -> SearchRange:
    """Sparse matches show the geometry; a coarse dense match adds surfaces without corners."""
    width = left.shape[1]
    offsets, textured = _feature_offsets(left, right)
    fault = _fault(offsets, textured, width)
    dense = _coarse_disparities(left, right)
    along = offsets[np.abs(offsets[:, 1]) <= _row_tolerance(width), 0]
    # Both hold a few false matches, which the quantiles leave out.
    sure = [np.quantile(x, 0.9) for x in (dense, along) if len(x) >= _MIN_MATCHES]
    likely = [np.quantile(dense, 0.999)] if len(dense) else [width / 4]
    below_zero = _below_zero(along, width)
    needed = 1.15 * max(sure + likely) + 4 + below_zero
    step = 32 if needed <= 256 else 64  # Each range is compiled once.
    return SearchRange(
        float(max(sure, default=0)), int(-(-needed // step) * step), below_zero, fault
    )


def _below_zero(along: Float[np.ndarray, " matches"], width: int) -> int:
    """False matches seldom agree on a disparity, so a few that do are believed."""
    near = max(width / _DENSE_WIDTH, 1)
    negative = np.sort(along[(along < -max(2, width / 400)) & (along > -_MOST_BELOW_ZERO * width)])
    agreeing = np.searchsorted(negative, negative + 2 * near) - np.arange(len(negative))
    if not len(lowest := negative[agreeing >= _MIN_AGREEING][:1]):
        return 0
    return math.ceil(-1.15 * lowest[0] + 4)


def _fault(offsets: Float[np.ndarray, "matches 2"], textured: bool, width: int) -> str:
    if len(offsets) < _MIN_MATCHES:
        return "they do not seem to show the same scene" if textured else ""
    tolerance, vertical = _row_tolerance(width), np.median(np.abs(offsets[:, 1]))
    if vertical > tolerance:
        return (
            f"they are not rectified: matching points are typically {vertical:.1f} rows apart. "
            "Rectify them first, as with OpenCV's stereoRectify"
        )
    leftwards, rightwards = (np.mean(sign * offsets[:, 0] > tolerance) for sign in (1, -1))
    if rightwards > 0.2 and leftwards < 0.1:
        return "they are swapped: things lie further right in the right image. Exchange them"
    if np.mean(offsets[:, 0] < -_MOST_BELOW_ZERO * width) > 0.3:
        return "the cameras converge too far. Shift the right image until the farthest things meet"
    return ""


def _row_tolerance(width: int) -> float:
    return max(1.5, width / 800)


def _feature_offsets(left: Luma, right: Luma) -> tuple[Float[np.ndarray, "matches 2"], bool]:
    """Left minus right positions of matching features, and whether both images have many."""
    sift = cv2.SIFT.create(nfeatures=600)
    small, scale = zip(*(_shrunk(image, _FEATURE_WIDTH) for image in (left, right)), strict=True)
    (own, own_codes), (other, other_codes) = (sift.detectAndCompute(x, None) for x in small)
    if min(len(own), len(other)) < 2:
        return np.zeros((0, 2)), False
    offsets = [
        np.subtract(own[best.queryIdx].pt, other[best.trainIdx].pt)
        for best, second in cv2.BFMatcher().knnMatch(own_codes, other_codes, k=2)
        if best.distance < 0.6 * second.distance
    ]
    return scale[0] * np.reshape(offsets, (-1, 2)), min(len(own), len(other)) >= _TEXTURED


def _coarse_disparities(left: Luma, right: Luma) -> Float[np.ndarray, " pixels"]:
    """Of the pixels that are matched with confidence, searching half the width."""
    small, scale = zip(*(_shrunk(image, _DENSE_WIDTH) for image in (left, right)), strict=True)
    width = small[0].shape[1]
    matcher = block_matching.create_sgbm(-(-width // 32) * 16, cv2.STEREO_SGBM_MODE_SGBM)
    disparity = block_matching.run(matcher, *small)
    return scale[0] * disparity[(disparity >= 0) & (disparity < np.arange(width) - 2)]


def _shrunk(image: Luma, width: int) -> tuple[Luma, float]:
    scale = max(image.shape[1] / width, 1)
    size = (round(image.shape[1] / scale), max(round(image.shape[0] / scale), 1))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA), scale
