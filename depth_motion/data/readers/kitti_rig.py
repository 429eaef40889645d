"""The KITTI car's calibration and its OXTS satellite and inertial unit."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from depth_motion.io import calibration, files

Transform = Float[np.ndarray, "4 4"]

_EARTH_RADIUS = 6_378_137.0
_OXTS_VALUES = 30


class Rig(NamedTuple):
    """One rectified colour camera."""

    intrinsics: Float[np.ndarray, "4"]
    baseline: float  # The other colour camera's x, in metres.
    folder: Path
    camera_from_reference: Transform

    @property
    def camera_from_lidar(self) -> Transform:
        return self.camera_from_reference @ _transform(self.folder / "calib_velo_to_cam.txt")

    @property
    def pixel_from_lidar(self) -> Float[np.ndarray, "3 4"]:
        fx, fy, cx, cy = self.intrinsics
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]) @ self.camera_from_lidar[:3]


def read_rig(folder: Path, camera: str) -> Rig:
    """Reads a date's calibration for "image_02" or "image_03"."""
    path = folder / "calib_cam_to_cam.txt"
    own, other = (
        calibration.read_matrix(path, f"P_rect_{index}", (3, 4))
        for index in (("02", "03") if camera == "image_02" else ("03", "02"))
    )
    intrinsics = calibration.intrinsics_from_matrix(own, path)
    camera_from_reference = np.eye(4)
    camera_from_reference[:3, :3] = calibration.read_matrix(path, "R_rect_00", (3, 3))
    camera_from_reference[:3, 3] = np.linalg.solve(own[:, :3], own[:, 3])
    baseline, _ = calibration.baseline_and_offset(own, other)
    return Rig(intrinsics, baseline, folder, camera_from_reference)


def speed(drive: Path, number: int) -> float:
    """The car's speed in metres a second."""
    return float(np.linalg.norm(_oxts(drive, number)[8:11]))


def frame_period(drive: Path) -> float:
    """The usual time between frames, in seconds."""
    path = drive / "oxts/timestamps.txt"
    with files.reading(path):
        times = np.array(["T".join(line.split()) for line in files.read_lines(path)], "M8[ns]")
    return float(np.median(np.diff(times) / np.timedelta64(1, "s")))


def world_from_camera(drive: Path, number: int, rig: Rig) -> Transform:
    """The camera's pose, with the world's axes east, north and up."""
    camera_from_imu = rig.camera_from_lidar @ _transform(rig.folder / "calib_imu_to_velo.txt")
    return world_from_imu(_oxts(drive, number)) @ np.linalg.inv(camera_from_imu)


def world_from_imu(oxts: Float[np.ndarray, "30"]) -> Transform:
    """The pose that one reading of the OXTS unit gives."""
    latitude, longitude, altitude, roll, pitch, yaw = oxts[:6]
    # A Mercator map that is true to scale at Karlsruhe, where every drive was recorded.
    radius = _EARTH_RADIUS * np.cos(np.radians(49.0))
    east = radius * np.radians(longitude)
    north = radius * np.log(np.tan(np.radians(90 + latitude) / 2))
    about_z, about_y, about_x = (cv2.Rodrigues(v)[0] for v in np.diag([roll, pitch, yaw])[::-1])
    return rigid_transform(about_z @ about_y @ about_x, np.array([east, north, altitude]))


def rigid_transform(rotation: Float[np.ndarray, "3 3"], shift: Float[np.ndarray, "3"]) -> Transform:
    """The matrix of x -> rotation x + shift, in double precision."""
    return np.vstack([np.column_stack([rotation, shift]), [0, 0, 0, 1]])


def _oxts(drive: Path, number: int) -> Float[np.ndarray, "30"]:
    return calibration.read_numbers(drive / f"oxts/data/{number:010d}.txt", _OXTS_VALUES)


def _transform(path: Path) -> Transform:
    rotation = calibration.read_matrix(path, "R", (3, 3))
    return rigid_transform(rotation, calibration.read_matrix(path, "T", (3,)))
