"""The steps around a network, on either kind of array.

A prediction takes them in OpenCV, so that no size is compiled. An export traces the same in JAX.
"""

from typing import Any

import cv2
import jax.numpy as jnp
import numpy as np

from depth_motion.data import transforms
from depth_motion.io import images
from depth_motion.ops.banded import apply_band
from depth_motion.ops.resize import Extent, Size, resize

# Usual frames lose little: 1242x375 and 640x480 grow by about 6%, and 1920x1080 by 14%.
_SIDES = (32, 64, 96, 128, 256, 384, 512, 640, 768, 1024, 1152, 1280, 1536, 2048, 2560)
_STEP_BEYOND = 1024

Raster = Any  # [h, w, *c], in NumPy or traced.


def resize_image(image: Raster, size: Size) -> Raster:
    """`transforms.resize_image`. Traced, each axis's weights are what that makes of an identity."""
    if isinstance(image, np.ndarray):
        return transforms.resize_image(image, size)
    values = image.astype(jnp.float32)
    for axis, length in enumerate(size):
        identity = np.eye(image.shape[axis], dtype=np.float32)
        values = apply_band(values, resize_image(identity, (len(identity), length)), axis)
    return jnp.rint(values).astype(jnp.uint8)


def resize_map(values: Raster, size: Size) -> Raster:
    """Interpolates linearly."""
    if isinstance(values, np.ndarray):
        return cv2.resize(values, size[::-1])
    return resize(values[None], size)[0]


def to_grey(image: Raster) -> Raster:
    """OpenCV's luma, to the bit."""
    if isinstance(image, np.ndarray):
        return images.to_grey(image)
    weighted = image.astype(jnp.int32) @ jnp.array([9798, 19235, 3735])
    return ((weighted + 2**14) >> 15).astype(jnp.uint8)


def padded(image: Raster, wanted: bool = True) -> tuple[Raster, Extent]:
    """Repeats the edges up to one of a few sizes, so that a mixed folder seldom compiles.

    Also gives the image's own height and width.
    """
    if not wanted:
        return image, None
    pads = [(0, 0)] * image.ndim
    for axis, own in enumerate(image.shape[:2]):
        pads[axis] = 0, next((side - own for side in _SIDES if side >= own), -own % _STEP_BEYOND)
    return image.__array_namespace__().pad(image, pads, "edge"), np.array(image.shape[:2], "f4")
