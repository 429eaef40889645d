"""Pinhole cameras. Intrinsics are (fx, fy, cx, cy) in pixels, with integer pixel centres.

They lie along the last axis of an array, on a device or on the host.
"""

import numpy as np
from jaxtyping import Array, Float

from depth_motion.ops.resize import Size


def resize_intrinsics[A: (Array, np.ndarray)](intrinsics: A, old: Size, new: Size) -> A:
    """The same camera after its image is resized."""
    scale = np.array([new[1] / old[1], new[0] / old[0]] * 2, np.float32)
    # Resizing fixes the image's corner, which lies half a pixel before the first centre.
    corner = np.array([0, 0, 0.5, 0.5], np.float32)
    return (intrinsics + corner) * scale - corner


def flip_intrinsics[A: (Array, np.ndarray)](intrinsics: A, width: int) -> A:
    """The camera that sees the mirrored world in the mirrored image."""
    sign = np.array([1, 1, -1, 1], np.float32)
    return intrinsics * sign + np.array([0, 0, width - 1, 0], np.float32)


def pixel_rays[A: (Array, np.ndarray)](intrinsics: A, size: Size) -> tuple[A, A]:
    """From [n, 4]: the x [n, 1, w] and y [n, h, 1] of what each pixel sees at depth 1."""
    fx, fy, cx, cy = _per_image(intrinsics)
    rows, columns = (
        intrinsics.__array_namespace__().arange(side, dtype=intrinsics.dtype) for side in size
    )
    return (columns - cx) / fx, (rows[:, None] - cy) / fy


def matched_rays[A: (Array, np.ndarray)](intrinsics: A, flow: A) -> tuple[tuple[A, A], tuple[A, A]]:
    """`pixel_rays`, and those of the pixels' matches. Flow [n, h, w, 2] is in shares of a side."""
    (height, width), (fx, fy, *_) = flow.shape[1:3], _per_image(intrinsics)
    x, y = pixel_rays(intrinsics, (height, width))
    return (x, y), (x + flow[..., 0] * (width / fx), y + flow[..., 1] * (height / fy))


def project[A: (Array, np.ndarray)](x: A, y: A, z: A, intrinsics: A) -> tuple[A, A]:
    """From [n, h, w] and [n, 4]: each point's column and row, which mean nothing unless z > 0."""
    fx, fy, cx, cy = _per_image(intrinsics)
    z = z.__array_namespace__().where(abs(z) > 1e-6, z, 1e-6)
    return fx * x / z + cx, fy * y / z + cy


def _per_image[A: (Array, np.ndarray)](intrinsics: A) -> list[A]:
    return [intrinsics[:, i, None, None] for i in range(4)]


def guess_intrinsics(size: Size) -> Float[np.ndarray, "4"]:
    """An ordinary lens with square pixels, from which unknown intrinsics are learned."""
    height, width = size
    focal = (height + width) / 2
    return np.array([focal, focal, (width - 1) / 2, (height - 1) / 2], np.float32)
