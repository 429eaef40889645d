"""NumPy's .npy format. Nothing is unpickled."""

from pathlib import Path

import numpy as np

from depth_motion.errors import UserError
from depth_motion.io import files, images


def write_npy(path: Path, array: np.ndarray) -> None:
    """Writes a .npy file."""
    with files.replacing(path) as partial:
        np.save(partial, array, allow_pickle=False)


def read_npy(path: Path) -> np.ndarray:
    """A map's plain numbers."""
    with files.reading(path, OverflowError, MemoryError), path.open("rb") as stream:
        if files.size(path) > 8 * images.MAX_PIXELS + 1024:
            raise UserError(f"{path} is over the limit of {images.MAX_PIXELS // 10**6} megapixels.")
        values = np.lib.format.read_array(stream, allow_pickle=False)
        if values.dtype.kind not in "buif":
            raise ValueError("it is not an array of plain numbers")
        return values.squeeze()
