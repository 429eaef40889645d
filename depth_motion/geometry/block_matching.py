"""OpenCV's stereo matchers, over the whole of the left view."""

import cv2
import numpy as np

from depth_motion.io.images import Luma, Map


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


def margin(matcher: cv2.StereoMatcher) -> int:
    """The columns that OpenCV leaves out on the left: the range, and for BM half a block."""
    rim = matcher.getBlockSize() // 2 * isinstance(matcher, cv2.StereoBM)
    return matcher.getNumDisparities() + rim


def run(matcher: cv2.StereoMatcher, left: Luma, right: Luma) -> Map:
    """Disparity in pixels; negative where it is rejected."""
    (height, width), start = left.shape, margin(matcher)
    rim = start - matcher.getNumDisparities()
    padded = (np.pad(x, ((rim, rim), (start, rim)), mode="edge") for x in (left, right))
    return matcher.compute(*padded)[rim : rim + height, start : start + width].astype("f4") / 16
