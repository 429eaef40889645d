"""Files of true depth. Each reader gives metres, with 0 where depth is unknown."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from depth_motion.errors import UserError
from depth_motion.io import arrays, files, images
from depth_motion.io import disparity as disparity_files

Depth = Float[np.ndarray, "h w"]
KITTI_STEPS = 256  # In a metre.


def write_16_bits(path: Path, depth: Depth, steps_per_unit: int) -> None:
    """What is too far for 16 bits is written as unknown."""
    steps = np.rint(steps_per_unit * depth)
    images.write_image(path, np.where(steps < 65535, steps, 0).astype(np.uint16))


def write_dense(path: Path, values: Depth) -> None:
    """Depth or disparity for KITTI's servers. Zero would be a hole, so both ends are clipped."""
    write_16_bits(path, values.clip(1 / KITTI_STEPS, 65534 / KITTI_STEPS), KITTI_STEPS)


def read_any(path: Path) -> Depth:
    """A picture's or a .npy file's own numbers. A sensor's 65535, NaN and infinity become 0."""
    readers = {".npy": arrays.read_npy, ".pfm": disparity_files.read_pfm}
    values = readers.get(path.suffix.lower(), images.read_values)(path)
    if values.ndim == 3 and (values[..., :1] == values[..., :3]).all():
        values = values[..., 0]
    if values.ndim != 2 or values.dtype.kind not in "uif":
        raise UserError(f"{path} should hold one number a pixel, not colours.")
    images.check_size(values.shape[0], values.shape[1], path)
    known = np.isfinite(values) & (values > 0) & ((values != 65535) | (values.dtype.kind == "f"))
    return np.where(known, values, 0).astype(np.float32)


def read_for_viewing(path: Path) -> np.ndarray:
    """As `read_any`, but an 8-bit picture stays bytes: its zeros are values, not holes."""
    values = read_any(path)
    is_bytes = (
        path.suffix.lower() in images.suffixes() and images.read_values(path).dtype == np.uint8
    )
    return values.astype(np.uint8) if is_bytes else check(values, path)


def check(depth: Depth, source: Path, plausible: tuple[float, float] = (0, np.inf)) -> Depth:
    """Refuses a map with no known pixel, or whose median in metres betrays a wrong unit."""
    if not (depth > 0).any():
        raise UserError(f"{source} has no pixel of valid depth.")
    median = float(np.median(depth[depth > 0]))
    if not plausible[0] <= median <= plausible[1]:
        raise UserError(
            f"The median depth of {source} would be {median:.3g} m, outside {plausible[0]:g} to "
            f"{plausible[1]:g} m. Check its unit; docs/data.md says how to state or widen that."
        )
    return depth


def read_kitti_depth(path: Path) -> Depth:
    """An annotated depth map, stored as metres times 256."""
    return images.read_16_bits(path) / KITTI_STEPS


def read_cityscapes_depth(path: Path, focal_times_baseline: float) -> Depth:
    """Depth from a disparity map stored as disparity times 256, plus 1."""
    disparity = disparity_files.read_16_bits(path, divisor=256, offset=1)
    return from_disparity(disparity, focal_times_baseline)


def from_disparity(disparity: disparity_files.Disparity, focal_times_baseline: float) -> Depth:
    """Depth is unknown where disparity is, and at infinity."""
    unknown = np.zeros_like(disparity)
    return np.divide(focal_times_baseline, disparity, out=unknown, where=disparity > 0)


def read_scan(path: Path) -> Float[np.ndarray, "points 3"]:
    """A KITTI scan's points, in the lidar's axes."""
    with files.reading(path):
        points = np.frombuffer(path.read_bytes(), np.float32).reshape(-1, 4)[:, :3]
    if not len(points):
        raise UserError(f"{path} is empty.")
    return points


def read_lidar_depth(
    path: Path, pixel_from_lidar: Float[np.ndarray, "3 4"], size: tuple[int, int], as_eigen: bool
) -> Depth:
    """Projects a KITTI scan. Of several points in a pixel, the nearest is kept.

    With `as_eigen` it has that protocol's quirks, so that scores compare: depth is the distance
    along the lidar's forward axis, not the camera's, and pixels are moved by one as in MATLAB.
    """
    points = read_scan(path)
    points = points[points[:, 0] >= 0]
    projected = points @ pixel_from_lidar[:, :3].T + pixel_from_lidar[:, 3]
    columns, rows = (np.round(projected[:, :2] / projected[:, 2:]) - as_eigen).T
    distances = points[:, 0] if as_eigen else projected[:, 2].astype(np.float32)
    inside = (columns >= 0) & (columns < size[1]) & (rows >= 0) & (rows < size[0])
    inside &= distances >= 0
    depth = np.full(size, np.inf, np.float32)
    np.minimum.at(depth, (rows[inside].astype(int), columns[inside].astype(int)), distances[inside])
    return np.where(np.isinf(depth), 0, depth)
