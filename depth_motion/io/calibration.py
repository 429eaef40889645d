"""The calibration files of datasets. Intrinsics come back as (fx, fy, cx, cy) in pixels."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from depth_motion.errors import UserError
from depth_motion.io import files
from depth_motion.io.camera import Intrinsics, check_intrinsics


def read_kitti_entry(path: Path, key: str, shape: tuple[int, ...]) -> Float[np.ndarray, "*shape"]:
    """The numbers on the line `key: ...` of a KITTI calibration file."""
    lines = (line.partition(":") for line in files.read_lines(path))
    entries = {name.strip(): values for name, _, values in lines}
    with files.reading(path):
        return _finite(entries[key].split()).reshape(shape)


def read_numbers(path: Path, count: int) -> Float[np.ndarray, " count"]:
    """A file of exactly `count` numbers, separated by commas, semicolons or white space."""
    words = " ".join(files.read_lines(path)).replace(",", " ").replace(";", " ").split()
    if len(words) != count:
        raise UserError(f"{path} should hold {count} numbers, but holds {len(words)} values.")
    with files.reading(path):
        return _finite(words)


def read_cityscapes_camera(path: Path) -> tuple[Intrinsics, float]:
    """The intrinsics, and the stereo baseline in metres."""
    camera = files.read_json(path)
    with files.reading(path, TypeError):
        intrinsics = _finite([camera["intrinsic"][key] for key in ("fx", "fy", "u0", "v0")])
        return check_intrinsics(intrinsics, path), float(camera["extrinsic"]["baseline"])


def intrinsics_from_matrix(matrix: Float[np.ndarray, "3 columns"], source: Path) -> Intrinsics:
    """Picks the intrinsics out of a camera or projection matrix."""
    if matrix[2, :3].tolist() != [0, 0, 1]:
        raise UserError(f"The camera matrix in {source} must end with the row 0 0 1.")
    return check_intrinsics(matrix[[0, 1, 0, 1], [0, 1, 2, 2]], source)


def _finite(words: list[str]) -> np.ndarray:
    return np.asarray_chkfinite(np.array(words, float))
