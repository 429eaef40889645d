"""Optical flow between two grey frames, on the host: dense, and at corners."""

import cv2
import numpy as np
from jaxtyping import Float

from depth_motion.io.images import Luma, Map

Flow = Float[np.ndarray, "h w 2"]  # Where each pixel is in the other frame, less where it is here.
Points = Float[np.ndarray, "points 2"]

_CORNERS = 600
_ROUND_TRIP = 0.7  # Pixels by which the way there and back may miss.
_TEXTURE = 3.0  # Grey levels a pixel, at which flow is half believed.


def dense_flow(image: Luma, other: Luma, quick: bool = False) -> Flow:
    """Dense inverse search (Kroeger et al. 2016)."""
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    search.setFinestScale(0)  # The preset stops at half size, where depth is twice as far off.
    if quick:
        search.setPatchStride(4)
        search.setGradientDescentIterations(16)
        search.setVariationalRefinementIterations(3)
    return search.calc(image, other, None)


def gradient(image: Luma) -> tuple[Map, Map]:
    """Across and down, in grey levels a pixel."""
    across, down = (cv2.Sobel(image, cv2.CV_32F, i, 1 - i, scale=1 / 8) for i in (1, 0))
    return across, down


def textured(slope: Map) -> Map:
    """From the gradient's size, how far flow can be believed: 0 to 1."""
    texture = cv2.blur(slope, (3, 3)) ** 2
    return texture / (texture + _TEXTURE**2)


def pull(values: Float[np.ndarray, "h w *c"], flow: Flow) -> Float[np.ndarray, "h w *c"]:
    """The other frame's values at each pixel's match, and 0 where that is out of view."""
    return cv2.remap(values, flow, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP)


def agreement(flow: Flow, back: Flow) -> Map:
    """1 where the way back returns to the pixel, and 0 where it is occluded or mismatched."""
    miss = cv2.magnitude(*cv2.split(flow + pull(back, flow)))
    return pull(np.ones(miss.shape, np.float32), flow) * np.clip(2 - 2 * miss / _ROUND_TRIP, 0, 1)


def matched_corners(image: Luma, other: Luma, flow: Flow, sound: Map) -> tuple[Points, Points]:
    """Corners where the flow is `sound`, and their matches refined by Lucas and Kanade."""
    mask, spacing = np.uint8(sound > 0.5), (image.size / _CORNERS) ** 0.5 / 2
    found = cv2.goodFeaturesToTrack(image, _CORNERS, 0.003, spacing, mask=mask)
    if found is None:
        return np.zeros((0, 2), np.float32), np.zeros((0, 2), np.float32)
    corners = found.reshape(-1, 2)
    start = corners + flow[*corners.T[::-1].astype(int)]
    moved, is_found, _ = cv2.calcOpticalFlowPyrLK(
        image, other, corners, start.copy(), winSize=(7, 7), maxLevel=0,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )  # fmt: skip
    kept = (is_found.ravel() > 0) & (np.linalg.norm(moved - start, axis=1) < _ROUND_TRIP)
    return corners[kept], moved[kept]
