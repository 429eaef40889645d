"""Padding pictures to a few sizes, so that a folder of mixed sizes compiles only a few times."""

import cv2
import numpy as np

from depth_motion.io.images import Rgb
from depth_motion.ops.resize import Extent

_SMALLEST, _LARGEST_STEP = 256, 1024


def padded(image: Rgb, wanted: bool = True) -> tuple[Rgb, Extent]:
    """The image with its edges repeated below and to the right, and its own height and width."""
    if not wanted:
        return image, None
    steps = [
        min(max(1 << (side - 1).bit_length(), _SMALLEST), _LARGEST_STEP) for side in image.shape[:2]
    ]
    below, beside = (-side % step for side, step in zip(image.shape, steps, strict=False))
    larger = cv2.copyMakeBorder(image, 0, below, 0, beside, cv2.BORDER_REPLICATE)
    return larger, np.array(image.shape[:2], np.float32)
