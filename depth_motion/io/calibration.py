"""Calibration files. Intrinsics come back as (fx, fy, cx, cy) in pixels."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from depth_motion.errors import UserError
from depth_motion.io import files

Intrinsics = Float[np.ndarray, "4"]


class StereoRig(NamedTuple):
    """Depth is focal * baseline / (disparity + offset)."""

    focal: float  # Pixels.
    baseline: float  # Metres.
    offset: float = 0.0  # The right principal point's x minus the left one's.
    width: int = 0  # Of the images that it describes, if the file says.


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


def read_stereo_rig(path: Path) -> StereoRig:
    """From Middlebury's or ETH3D's calib.txt, any of KITTI's, or Cityscapes' camera JSON."""
    if path.suffix.lower() == ".json":
        intrinsics, baseline = read_cityscapes_camera(path)
        return StereoRig(float(intrinsics[0]), baseline)
    lines = (re.split("[:=]", line, maxsplit=1) for line in files.read_lines(path))
    entries = {words[0].strip(): re.sub(r"[][;]", " ", words[-1]).split() for words in lines}
    with files.reading(path, IndexError):
        if "cam0" in entries:
            matrix = _finite(entries["cam0"]).reshape(3, 3)
            baseline, offset = (float(_finite(entries[key])[0]) for key in ("baseline", "doffs"))
            width = int(entries.get("width", [0])[0])
            focal = float(intrinsics_from_matrix(matrix, path)[0])
            return StereoRig(focal, baseline / 1000, offset, width)
        if not {"P_rect_02", "P0"} & entries.keys():
            raise UserError(f"{path} has no cam0, P_rect_02 or P0, so it describes no stereo rig.")
        keys = ("P_rect_02", "P_rect_03") if "P_rect_02" in entries else ("P0", "P1")
        left, right = (_finite(entries[key]).reshape(3, 4) for key in keys)
        width = round(float(entries.get("S_rect_02", [0])[0]))
    focal = float(intrinsics_from_matrix(left, path)[0])
    if left[0, 3] <= right[0, 3]:
        raise UserError(f"In {path}, the second camera is not to the right of the first.")
    return StereoRig(focal, (left[0, 3] - right[0, 3]) / focal, right[0, 2] - left[0, 2], width)


def intrinsics_from_matrix(matrix: Float[np.ndarray, "3 columns"], source: Path) -> Intrinsics:
    """Picks the intrinsics out of a camera or projection matrix."""
    if matrix[2, :3].tolist() != [0, 0, 1]:
        raise UserError(f"The camera matrix in {source} must end with the row 0 0 1.")
    return check_intrinsics(matrix[[0, 1, 0, 1], [0, 1, 2, 2]], source)


def check_intrinsics(values: ArrayLike, source: Path | str) -> Intrinsics:
    """Refuses values that were divided by the image's size, a common and silent mistake."""
    intrinsics = np.array(values, float)
    if intrinsics.shape != (4,) or not np.isfinite(intrinsics).all():
        raise UserError(f"The intrinsics in {source} must be four numbers: fx, fy, cx, cy.")
    if intrinsics[:2].min() < 8:
        raise UserError(
            f"The intrinsics in {source} look normalised (fx = {intrinsics[0]:g}, "
            f"fy = {intrinsics[1]:g}). Give them in pixels."
        )
    return intrinsics.astype(np.float32)


def _finite(words: list[str]) -> np.ndarray:
    return np.asarray_chkfinite(np.array(words, float))
