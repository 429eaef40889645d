"""Files of true depth. Each reader gives metres, with 0 where depth is unknown."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from depth_motion.errors import UserError
from depth_motion.io import disparity as disparity_files
from depth_motion.io import files, images

Depth = Float[np.ndarray, "h w"]


def read_kitti_depth(path: Path) -> Depth:
    """An annotated depth map, stored as metres times 256."""
    return images.read_16_bits(path) / 256


def read_cityscapes_depth(path: Path, focal_times_baseline: float) -> Depth:
    """Depth from a disparity map stored as disparity times 256, plus 1."""
    disparity = disparity_files.read_16_bits(path, divisor=256, offset=1)
    return from_disparity(disparity, focal_times_baseline)


def from_disparity(disparity: disparity_files.Disparity, focal_times_baseline: float) -> Depth:
    """Depth is unknown where disparity is, and at infinity."""
    unknown = np.zeros_like(disparity)
    return np.divide(focal_times_baseline, disparity, out=unknown, where=disparity > 0)


def read_lidar_depth(
    path: Path, pixel_from_lidar: Float[np.ndarray, "3 4"], size: tuple[int, int]
) -> Depth:
    """Projects a KITTI scan as the Eigen protocol does, quirks included, so that scores compare.

    Depth is the distance along the lidar's forward axis, not the camera's, and pixels are moved
    by one as in the MATLAB original. Of several points in a pixel, the nearest is kept.
    """
    with files.reading(path):
        points = np.frombuffer(path.read_bytes(), np.float32).reshape(-1, 4)[:, :3]
    if not len(points):
        raise UserError(f"{path} is empty.")
    points = points[points[:, 0] >= 0]
    projected = points @ pixel_from_lidar[:, :3].T + pixel_from_lidar[:, 3]
    columns, rows = (np.round(projected[:, :2] / projected[:, 2:]) - 1).T
    inside = (columns >= 0) & (columns < size[1]) & (rows >= 0) & (rows < size[0])
    depth = np.full(size, np.inf, np.float32)
    np.minimum.at(depth, (rows[inside].astype(int), columns[inside].astype(int)), points[inside, 0])
    return np.where(np.isinf(depth), 0, depth)
