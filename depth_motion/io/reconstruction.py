"""Point clouds and trajectories, in the formats that other tools read."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float, UInt8

from depth_motion.errors import explaining
from depth_motion.io import files

Poses = Float[np.ndarray, "n 4 4"]


def write_ply(
    path: Path, points: Float[np.ndarray, "n 3"], colours: UInt8[np.ndarray, "n 3"]
) -> None:
    """Binary, as MeshLab and Open3D read it."""
    vertices = np.empty(len(points), [("place", "<f4", 3), ("colour", "u1", 3)])
    vertices["place"], vertices["colour"] = points, colours
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(points)}"]
    header += [f"property float {axis}" for axis in "xyz"]
    header += [f"property uchar {colour}" for colour in ("red", "green", "blue")]
    with files.replacing(path) as partial:
        partial.write_bytes("\n".join([*header, "end_header\n"]).encode() + vertices.tobytes())


def write_tum(path: Path, times: Sequence[float], world_from_camera: Poses) -> None:
    """Lines of time, position and quaternion (x, y, z, w)."""
    from scipy.spatial.transform import Rotation

    quaternions = Rotation.from_matrix(world_from_camera[:, :3, :3]).as_quat()
    lines = np.column_stack([times, world_from_camera[:, :3, 3], quaternions])
    with files.replacing(path) as partial:
        np.savetxt(partial, lines, "%.9f")


def write_kitti(path: Path, world_from_camera: Poses) -> None:
    """Lines of each pose's first three rows."""
    with files.replacing(path) as partial:
        np.savetxt(partial, world_from_camera[:, :3].reshape(-1, 12), "%.9e")


def read_kitti(path: Path) -> Poses:
    """The inverse of `write_kitti`. A line of NaN is a pose that is unknown."""
    with explaining(f"{path} should hold 12 numbers a line, as KITTI's poses do ({{cause}})."):
        rows = np.array([line.split() for line in files.read_lines(path)], float)
        top = rows.reshape(len(rows), 3, 4)
    return np.concatenate([top, np.tile(np.eye(4)[3], (len(top), 1, 1))], 1)
