"""Inverse depth in 0-1 that does not flicker from frame to frame."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float

from depth_motion.data.segments import CutDetector
from depth_motion.io.images import Map, Rgb

LOOK_AHEAD = 30  # Frames.
_MEMORY = 0.75  # Of the extremes, from one frame to the next.
_STILL_MEMORY = 0.7  # Of the depth of a pixel that does not change.
_STILL_CHANGE = 6.0  # The change, in grey levels, over which that memory fades.


@dataclasses.dataclass
class SmoothedFrame:
    """A frame with its inverse depth, and the values of that which count as 0 and 1."""

    image: Rgb
    label: Any  # Whatever came with it.
    inverse_depth: Map
    extremes: Float[np.ndarray, "2"]

    @property
    def normalised(self) -> Map:
        """1 is nearest."""
        far, near = self.extremes.tolist()
        return np.clip((self.inverse_depth - far) / max(near - far, 1e-9), 0, 1).astype(np.float32)


def smooth_in_time(frames: Iterable[tuple[Rgb, Any, Map]]) -> Iterator[SmoothedFrame]:
    """Takes images with a label and their inverse depth, and holds back at most LOOK_AHEAD.

    Nothing is carried across a cut.
    """
    cuts, waiting = CutDetector(), collections.deque[SmoothedFrame]()
    smoothed, previous = None, None

    def release() -> SmoothedFrame:
        nonlocal smoothed
        ahead = np.array([frame.extremes for frame in waiting])
        widest = np.array([ahead[:, 0].min(), ahead[:, 1].max()])
        smoothed = widest if smoothed is None else _MEMORY * smoothed + (1 - _MEMORY) * widest
        return dataclasses.replace(waiting.popleft(), extremes=smoothed)

    for image, label, current in frames:
        small = _thumbnail(image, current.shape)
        if cuts.is_cut(small):
            while waiting:
                yield release()
            smoothed, previous = None, None
        if previous:
            change = cv2.blur(cv2.absdiff(small, previous[0]), (5, 5)).max(-1).astype(np.float32)
            memory = _STILL_MEMORY * np.exp(-change / _STILL_CHANGE)
            current = current + memory * (previous[1] - current)
        previous = small, current
        # Quantiles, so that one near speck does not flatten everything else.
        waiting.append(SmoothedFrame(image, label, current, np.quantile(current, (0.01, 0.99))))
        if len(waiting) > LOOK_AHEAD:
            yield release()
    while waiting:
        yield release()


def _thumbnail(image: Rgb, size: tuple[int, ...]) -> Rgb:
    stride = max(image.shape[1] // (2 * size[1]), 1)  # Averaging every pixel would be slow.
    return cv2.resize(image[::stride, ::stride], size[::-1], interpolation=cv2.INTER_AREA)
