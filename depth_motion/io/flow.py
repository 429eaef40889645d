"""Optical flow in KITTI's 16-bit PNGs. It is in pixels, with NaN where it is unknown."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from depth_motion.errors import UserError
from depth_motion.io import images

Flow = Float[np.ndarray, "h w 2"]
_STEPS, _ZERO = 64, 2**15  # Steps in a pixel, and the value of no flow.


def write_flow(path: Path, flow: Flow) -> None:
    """Flow of 512 pixels or more does not fit, and is written as unknown."""
    steps = np.rint(_STEPS * flow)
    fits = np.abs(steps) < _ZERO
    known = (fits[..., 0] & fits[..., 1])[..., None]
    images.write_image(path, np.dstack([np.where(known, steps + _ZERO, 0), known]).astype("u2"))


def read_flow(path: Path) -> Flow:
    """Red is the flow to the right, green downwards, and blue says where they are known."""
    values = images.read_pixels(path)
    if values.ndim != 3 or values.dtype != np.uint16:
        raise UserError(f"{path} should be a 16-bit colour PNG of optical flow.")
    flow = (values[..., :2].astype(np.float32) - _ZERO) / _STEPS
    return np.where(values[..., 2:] > 0, flow, np.nan)
