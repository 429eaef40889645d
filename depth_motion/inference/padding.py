"""Padding pictures to a few sizes, so that a folder of mixed sizes compiles only a few times."""

import cv2
import numpy as np
from jaxtyping import UInt8

from depth_motion.ops.resize import Extent, Size

# Usual frames lose little: 1242x375 and 640x480 grow by about 6%, and 1920x1080 by 14%.
_SIDES = (32, 64, 96, 128, 256, 384, 512, 640, 768, 1024, 1152, 1280, 1536, 2048, 2560)
_STEP_BEYOND = 1024

Pixels = UInt8[np.ndarray, "h w *c"]


def padded_size(size: Size) -> Size:
    """The smallest of the few sizes that holds this one."""
    return tuple(
        next((side for side in _SIDES if side >= own), own + -own % _STEP_BEYOND) for own in size
    )


def padded(image: Pixels, wanted: bool = True) -> tuple[Pixels, Extent]:
    """The image with its edges repeated below and to the right, and its own height and width."""
    if not wanted:
        return image, None
    size = image.shape[:2]
    below, beside = np.subtract(padded_size(size), size).tolist()
    larger = cv2.copyMakeBorder(image, 0, below, 0, beside, cv2.BORDER_REPLICATE)
    return larger, np.array(size, np.float32)
