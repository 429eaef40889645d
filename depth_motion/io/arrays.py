"""NumPy's .npy format. Nothing is unpickled."""

from collections.abc import Sequence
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


def open_maps(path: Path) -> np.ndarray:
    """A stack of maps, which stays on the disk. An axis for one channel is dropped."""
    with files.reading(path, OverflowError):
        maps = np.asarray(np.lib.format.open_memmap(path, "r"))  # It refuses Python objects.
    if maps.ndim == 4 and 1 in (maps.shape[1], maps.shape[3]):
        maps = maps.squeeze(1 if maps.shape[1] == 1 else 3)
    if maps.ndim != 3 or maps.dtype.kind not in "uif":
        raise UserError(
            f"{path} should hold numbers as images x height x width, not {maps.dtype} {maps.shape}."
        )
    images.check_size(maps.shape[1], maps.shape[2], path)
    return maps


def stack_files(path: Path, parts: Sequence[Path]) -> None:
    """Joins files of one shape into one array, holding only one of them in memory."""
    first = read_npy(parts[0])
    header = np.lib.format.header_data_from_array_1_0(np.ascontiguousarray(first))
    with files.replacing(path) as partial, partial.open("wb") as stream:
        np.lib.format.write_array_header_1_0(stream, header | {"shape": (len(parts), *first.shape)})
        stream.writelines(read_npy(part).tobytes("C") for part in parts)
