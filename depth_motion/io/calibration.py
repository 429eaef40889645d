"""The calibration files of datasets. Intrinsics come back as (fx, fy, cx, cy) in pixels."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from depth_motion.errors import UserError
from depth_motion.io import files
from depth_motion.io.camera import Intrinsics, check_intrinsics


def read_entries(path: Path) -> dict[str, list[str]]:
    """The words after each `key:` of KITTI's files, or `key=` of Middlebury's."""
    pairs = (re.split("[:=]", line, maxsplit=1) for line in files.read_lines(path))
    return {words[0].strip(): re.sub(r"[][;,]", " ", words[-1]).split() for words in pairs}


def read_matrix(path: Path, key: str, shape: tuple[int, ...]) -> Float[np.ndarray, "*shape"]:
    """One of those entries."""
    with files.reading(path):
        return finite(read_entries(path)[key]).reshape(shape)


def baseline_and_offset(left: Any, right: Any) -> tuple[float, float]:
    """Of two rectified 3x4 projections: the second's x, and how far right its centre lies."""
    left, right = (finite(own).ravel().tolist() for own in (left, right))
    return (left[3] - right[3]) / left[0], right[2] - left[2]


def read_numbers(path: Path, count: int) -> Float[np.ndarray, " count"]:
    """A file of exactly `count` numbers, separated by commas, semicolons or white space."""
    words = " ".join(files.read_lines(path)).replace(",", " ").replace(";", " ").split()
    if len(words) != count:
        raise UserError(f"{path} should hold {count} numbers, but holds {len(words)} values.")
    with files.reading(path):
        return finite(words)


def read_cityscapes_camera(path: Path) -> tuple[Intrinsics, float]:
    """The intrinsics, and the stereo baseline in metres."""
    camera = files.read_json(path)
    with files.reading(path, TypeError):
        intrinsics = finite([camera["intrinsic"][key] for key in ("fx", "fy", "u0", "v0")])
        return check_intrinsics(intrinsics, path), float(camera["extrinsic"]["baseline"])


def intrinsics_from_matrix(matrix: Float[np.ndarray, "3 columns"], source: Path) -> Intrinsics:
    """Picks the intrinsics out of a camera or projection matrix."""
    if matrix[2, :3].tolist() != [0, 0, 1]:
        raise UserError(f"The camera matrix in {source} must end with the row 0 0 1.")
    return check_intrinsics(matrix[[0, 1, 0, 1], [0, 1, 2, 2]], source)


def finite(words: Any) -> np.ndarray:
    """Numbers, from any nesting of them or of their text."""
    return np.asarray_chkfinite(np.array(words, float))
