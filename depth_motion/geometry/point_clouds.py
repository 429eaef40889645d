"""From a depth map to points, on the host."""

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from depth_motion.geometry import cameras
from depth_motion.io.images import Map, Rgb

Points = Float[np.ndarray, "*points 3"]
Colours = UInt8[np.ndarray, "points 3"]

_FARTHEST = 100.0  # Points beyond this many median depths are as good as at infinity.
_STEEPEST = 30.0  # Depth that changes by more, in widths of a pixel, is an edge.


def back_project(depth: Map, intrinsics: Float[np.ndarray, "4"], stride: int = 1) -> Points:
    """The point that each `stride`th pixel shows, in the camera's axes."""
    (x,), (y,) = cameras.pixel_rays(np.asarray(intrinsics)[None], depth.shape)
    z = depth[::stride, ::stride]
    return np.stack([x[:, ::stride] * z, y[::stride] * z, z], -1)


def point_cloud(
    image: Rgb,
    depth: Map,
    intrinsics: Float[np.ndarray, "4"],
    most: int = 500_000,
    edges: bool = False,
) -> tuple[Points, Colours]:
    """About `most` coloured points, without those at infinity.

    Those that hang between two surfaces go too, unless `edges` says that the depth's are sharp.
    """
    stride = max(int((depth.size / most) ** 0.5), 1)
    points = back_project(depth, intrinsics, stride)
    z, square = points[..., 2].astype(np.float32), np.ones((3, 3), np.uint8)
    span = cv2.dilate(z, square) / np.maximum(cv2.erode(z, square), 1e-9)
    farthest = _FARTHEST * np.median(z[z > 0]) if z.any() else 0
    kept = (z > 0) & (z < farthest) & (edges | (span < 1 + _STEEPEST * stride / intrinsics[0]))
    return points[kept], image[::stride, ::stride][kept]
