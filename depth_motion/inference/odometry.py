"""Chaining a clip's motions into one trajectory and one point cloud."""

import itertools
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


class Tracked(NamedTuple):
    """A frame in the first frame's axes and unit of length."""

    image: Rgb
    time: float
    result: Example  # As `Predictor.motion` gives it.
    world_from_camera: Float[np.ndarray, "4 4"]
    after_cut: bool


def track(
    predictor: Predictor,
    frames: Iterable[tuple[Rgb, float]],
    intrinsics: Sequence[float] | None,
    name: str,
) -> Iterator[Tracked]:
    """Across a cut the camera is taken to stand still, and relative depth starts a new scale."""
    pose, expected, cuts, after_cut = np.eye(4), None, CutDetector(), False
    for current, following in itertools.pairwise(itertools.chain(frames, [None])):
        assert current is not None
        image, time = current
        if expected is None and not after_cut:
            cuts.is_cut(image)
        is_last = (
            following is None or following[0].shape != image.shape or cuts.is_cut(following[0])
        )
        result = predictor.motion(
            image, image if is_last or not following else following[0], intrinsics, name
        )
        if is_last:
            result |= {"next_from_current": np.eye(4), "object_motion": 0 * result["object_motion"]}
        step = np.array(result["next_from_current"], float)
        if predictor.units != "metres" and expected:
            scale = _scale(result["depth"], *expected)
            step[:3, 3] *= scale
            result |= {key: result[key] * scale for key in ("depth", "object_motion")}
        result["next_from_current"] = step
        yield Tracked(image, time, result, pose, after_cut)
        u, _, vt = np.linalg.svd(step[:3, :3])
        step[:3, :3] = u @ vt  # So that rounding does not add up to a matrix that evo refuses.
        pose, after_cut = pose @ np.linalg.inv(step), is_last
        expected = None if is_last else _carried(result, step)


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
    known = z[z > 0]
    kept = (
        (z > 0)
        & (z < _FARTHEST * np.median(known if known.size else 1))
        & (span < 1 + 30 * stride / intrinsics[0])
    )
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
        depth = np.where(moving, 0, result["depth"])
        points, colours = point_cloud(
            frame.image, depth, result["intrinsics"], self._POINTS_A_FRAME
        )
        self.parts.append((points @ pose[:3, :3].T + pose[:3, 3], colours))
        if len(self.parts) > self._FRAMES:
            self.parts, self._every = self.parts[::2], 2 * self._every


def _carried(result: Example, next_from_current: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A few of the frame's points in the next frame: their pixels, and their depths."""
    stride, (fx, fy, cx, cy) = max(result["depth"].shape[1] // 64, 1), result["intrinsics"]
    points = back_project(result["depth"], result["intrinsics"], stride).reshape(-1, 3)
    points = points @ next_from_current[:3, :3].T + next_from_current[:3, 3]
    points = points[points[:, 2] > 0]
    return np.rint(points[:, 1::-1] / points[:, 2:] * (fy, fx) + (cy, cx)).astype(int), points[:, 2]


def _scale(depth: np.ndarray, pixels: np.ndarray, expected: np.ndarray) -> float:
    """What makes a frame's relative depth agree with the frame before."""
    inside = ((pixels >= 0) & (pixels < depth.shape)).all(1)
    return float(np.median(expected[inside] / depth[*pixels[inside].T])) if inside.any() else 1.0
