"""Files of true disparity. Each reader gives pixels, with NaN where disparity is unknown."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from depth_motion.errors import UserError
from depth_motion.io import images

Disparity = Float[np.ndarray, "h w"]


def read_pfm(path: Path) -> Disparity:
    """Infinity is unknown. Only the sign of the header's scale counts, as Pillow knows."""
    values = images.read_values(path)
    if values.dtype != np.float32:
        raise UserError(f"{path} should be a grey PFM file.")
    return np.where(np.isfinite(values), np.abs(values), np.nan)


def read_16_bits(path: Path, divisor: float, offset: int = 0) -> Disparity:
    """A PNG of `divisor` times the disparity, plus `offset`. Zero is unknown."""
    values = images.read_16_bits(path)
    return np.where(values > 0, (values - offset) / divisor, np.nan)


def read_8_bits(path: Path, divisor: float) -> Disparity:
    """The older Middlebury sets' grey or palette pictures. Zero is unknown."""
    values = images.read_image(path)[..., 0].astype(np.float32)
    return np.where(values > 0, values / divisor, np.nan)


def read_sintel(path: Path) -> Disparity:
    """Spread over the three colours."""
    return images.read_image(path) @ np.float32([4, 1 / 64, 1 / 16384])
