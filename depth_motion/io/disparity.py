"""Files of true disparity. Each reader gives pixels, with NaN where disparity is unknown."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from depth_motion.errors import UserError
from depth_motion.io import files, images

Disparity = Float[np.ndarray, "h w"]


def read_pfm(path: Path) -> Disparity:
    """Infinity is unknown. Only the sign of the header's scale counts."""
    # OpenCV applies the scale, and Pillow misreads every value if a space follows it.
    with files.reading(path), path.open("rb") as file:
        kind, sides, scale = (file.readline(64).split() for _ in range(3))
        if kind != [b"Pf"] or len(scale) != 1:
            raise UserError(f"{path} should be a grey PFM file.")
        width, height = map(int, sides)
        images.check_size(height, width, path)
        values = np.frombuffer(file.read(), "<f4" if float(scale[0]) < 0 else ">f4", height * width)
    values = values.reshape(height, width)[::-1].astype(np.float32)
    return np.where(np.isfinite(values), np.abs(values), np.nan)


def write_pfm(path: Path, disparity: Disparity) -> None:
    """Little-endian, from the bottom row up, with infinity where it is unknown."""
    values = np.where(np.isfinite(disparity), disparity, np.inf)[::-1].astype("<f4")
    header = f"Pf\n{values.shape[1]} {values.shape[0]}\n-1.0\n"
    with files.replacing(path) as partial:
        partial.write_bytes(header.encode() + values.tobytes())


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
    return images.read_image(path) @ np.array([4, 1 / 64, 1 / 16384], np.float32)
