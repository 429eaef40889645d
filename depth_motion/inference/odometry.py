"""Chaining a clip's motions into one trajectory and one point cloud."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from depth_motion.data.pipeline import Example
from depth_motion.data.runs import CutDetector
from depth_motion.inference.predictor import Predictor
from depth_motion.io.images import Rgb

Points = Float[np.ndarray, "*points 3"]

_FARTHEST = 4.0  # Points beyond this many median depths are too uncertain for a cloud.
_STEEPEST = 30.0  # Depth that changes by more, in widths of a pixel, is an edge.


class Tracked(NamedTuple):
    """A frame with its place in the first frame's axes and unit of length."""

    image: Rgb
    time: float
    result: Example  # As `Predictor.motion` gives it, in the frame's own unit.
    world_from_camera: Float[np.ndarray, "4 4"]
    scale: float = 1.0  # The length of that unit in the first frame's.
    after_cut: bool = False


def track(
    predictor: Predictor,
    frames: Iterable[tuple[Rgb, float]],
    intrinsics: Sequence[float] | None,
    name: str,
) -> Iterator[Tracked]:
    """Across a cut the camera is taken to stand still, and relative depth starts a new scale."""
    pose, expected, after_cut = np.eye(4), None, False
    for image, time, following in _with_next(frames):
        result = predictor.motion(
            image, image if following is None else following, intrinsics, name
        )
        if following is None:
            result |= {"next_from_current": np.eye(4), "object_motion": 0 * result["object_motion"]}
        scale = _scale(result["depth"], *expected) if expected else 1.0
        yield Tracked(image, time, result, pose, scale, after_cut)

        step = np.array(result["next_from_current"], float)
        u, _, vt = np.linalg.svd(step[:3, :3])
        step[:3, :3] = u @ vt  # So that rounding does not add up to a matrix that evo refuses.
        step[:3, 3] *= scale
        pose, after_cut = pose @ np.linalg.inv(step), following is None
        chained = predictor.units != "metres" and not after_cut
        expected = (
            _carried(scale * result["depth"], result["intrinsics"], step) if chained else None
        )


def _with_next(frames: Iterable[tuple[Rgb, float]]) -> Iterator[tuple[Rgb, float, Rgb | None]]:
    """Each frame and its time, with the next frame of the same shot if there is one."""
    cuts, previous = CutDetector(), None
    for image, time in frames:
        is_cut = cuts.is_cut(image)
        if previous:
            yield *previous, None if is_cut or image.shape != previous[0].shape else image
        previous = image, time
    if previous:
        yield *previous, None


def back_project(
    depth: Float[np.ndarray, "h w"], intrinsics: np.ndarray, stride: int = 1
) -> Points:
    """The point that each `stride`th pixel shows, in the camera's axes."""
    fx, fy, cx, cy = intrinsics
    y, x = np.mgrid[: depth.shape[0] : stride, : depth.shape[1] : stride]
    rays = np.stack([(x - cx) / fx, (y - cy) / fy, np.ones(x.shape)], -1)
    return rays * depth[::stride, ::stride, None]


def point_cloud(
    image: Rgb, depth: Float[np.ndarray, "h w"], intrinsics: np.ndarray, most: int = 500_000
) -> tuple[Points, UInt8[np.ndarray, "points 3"]]:
    """About `most` coloured points, without the sky and those that hang between two surfaces."""
    stride = max(int((depth.size / most) ** 0.5), 1)
    points = back_project(depth, intrinsics, stride)
    z, square = points[..., 2].astype(np.float32), np.ones((3, 3), np.uint8)
    span = cv2.dilate(z, square) / np.maximum(cv2.erode(z, square), 1e-9)
    farthest = _FARTHEST * np.median(z[z > 0]) if z.any() else 0
    kept = (z > 0) & (z < farthest) & (span < 1 + _STEEPEST * stride / intrinsics[0])
    return points[kept], image[::stride, ::stride][kept]


class Cloud:
    """The points of a whole clip. Frames are thinned as it grows, so memory is bounded."""

    _FRAMES, _POINTS_A_FRAME = 100, 15_000

    def __init__(self) -> None:
        self.parts: list[tuple[Points, np.ndarray]] = []
        self._every = 1

    def add(self, index: int, frame: Tracked) -> None:
        """Takes what stands still in a frame."""
        if index % self._every:
            return
        result, pose = frame.result, frame.world_from_camera
        moving = np.abs(result["object_motion"]).sum(-1) > 0.01 * result["depth"]
        depth = np.where(moving, 0, frame.scale * result["depth"])
        points, colours = point_cloud(
            frame.image, depth, result["intrinsics"], self._POINTS_A_FRAME
        )
        self.parts.append((points @ pose[:3, :3].T + pose[:3, 3], colours))
        if len(self.parts) > self._FRAMES:
            self.parts, self._every = self.parts[::2], 2 * self._every

    def joined(self) -> tuple[Points, np.ndarray]:
        """All points, and their colours."""
        points, colours = zip(*self.parts, strict=True)
        return np.concatenate(points), np.concatenate(colours)


def _carried(
    depth: np.ndarray, intrinsics: np.ndarray, next_from_current: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A few of a frame's points in the next frame: their pixels, and their depths."""
    fx, fy, cx, cy = intrinsics
    points = back_project(depth, intrinsics, stride=max(depth.shape[1] // 64, 1)).reshape(-1, 3)
    points = points @ next_from_current[:3, :3].T + next_from_current[:3, 3]
    points = points[points[:, 2] > 0]
    return np.rint(points[:, 1::-1] / points[:, 2:] * (fy, fx) + (cy, cx)).astype(int), points[:, 2]


def _scale(depth: np.ndarray, pixels: np.ndarray, expected: np.ndarray) -> float:
    """What makes a frame's relative depth agree with the frame before."""
    inside = ((pixels >= 0) & (pixels < depth.shape)).all(1)
    return float(np.median(expected[inside] / depth[*pixels[inside].T])) if inside.any() else 1.0
