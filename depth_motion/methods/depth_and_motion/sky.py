"""Finding the sky, which has no texture for flow to hold on to."""

import cv2
import numpy as np
from jaxtyping import UInt8

from depth_motion.geometry.optical_flow import gradient
from depth_motion.io.images import Rgb, to_grey

BLUE, PALE = 2, 1  # Indoors, a pale one is more likely a wall or a ceiling.
_SMOOTH, _BRIGHT = 3.0, 130  # Grey levels a pixel; the least blue.


def sky_mask(image: Rgb, stride: int) -> UInt8[np.ndarray, "low_h low_w"]:
    """BLUE or PALE for the cells of what is smooth, bright and not warm, and reaches the top."""
    size = image.shape[1] // stride, image.shape[0] // stride
    slope, colours = (
        cv2.resize(x, size, interpolation=cv2.INTER_AREA)
        for x in (cv2.magnitude(*gradient(to_grey(image))), image)
    )
    red, green, blue = np.moveaxis(colours.astype(np.int16), -1, 0)
    likely = (slope < _SMOOTH) & (blue > _BRIGHT) & (blue + 5 >= np.maximum(red, green))
    count, labels = cv2.connectedComponents(likely.astype(np.uint8), connectivity=4)
    reaches_top = np.bincount(labels[0], minlength=count) >= 3
    return (likely & reaches_top[labels]) * np.where(blue > red + 30, BLUE, PALE).astype(np.uint8)
