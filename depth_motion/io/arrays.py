"""NumPy's .npy and .npz formats, in a way that any thread can read.

`np.load` parses each header as Python. On Python 3.11.5 to 3.11.7 the parser is not safe across
threads, and now and then raises SystemError on a sound file.
"""

import io
import math
import re
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from depth_motion.io import files


def write_npy(path: Path, array: np.ndarray) -> None:
    """Writes a .npy file."""
    with files.replacing(path) as partial:
        np.save(partial, array, allow_pickle=False)


def decode_npy(data: bytes) -> np.ndarray:
    """The numbers in a .npy file. Anything else, such as pickled objects, is a ValueError."""
    major, _ = np.lib.format.read_magic(file := io.BytesIO(data))
    header = file.read(int.from_bytes(file.read(2 if major == 1 else 4), "little"))
    dtype = re.search(rb"""descr['"]: *['"]([<>|=]?(?:b1|[iu][1248]|f[248]))['"]""", header)
    order = re.search(rb"""fortran_order['"]: *(True|False)""", header)
    sides = re.search(rb"""shape['"]: *\(([\d, L]*)\)""", header)
    if not (dtype and order and sides):
        raise ValueError("it is not an array of plain numbers")
    shape = [int(side) for side in re.findall(rb"\d+", sides[1])]
    size = math.prod(shape) * np.dtype(dtype[1].decode()).itemsize
    values = np.frombuffer(file.read(min(size, len(data))), dtype[1].decode())
    return values.reshape(shape, order="F" if order[1] == b"True" else "C").copy()


def encode_npz(arrays: Mapping[str, np.ndarray], as_they_are: Collection[str] = ()) -> bytes:
    """Four times as fast as `np.savez_compressed`, and can leave some arrays uncompressed."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for key, array in arrays.items():
            np.save(file := io.BytesIO(), array, allow_pickle=False)
            level = 0 if key in as_they_are else 1
            archive.writestr(f"{key}.npy", file.getvalue(), zipfile.ZIP_DEFLATED, level)
    return buffer.getvalue()


def decode_npz(data: bytes) -> dict[str, np.ndarray]:
    """The inverse of `encode_npz`, in the same order."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = archive.namelist()
        return {name.removesuffix(".npy"): decode_npy(archive.read(name)) for name in names}
