"""Chaining a clip's motions into one trajectory and one point cloud."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int

from depth_motion.data.pipeline import Example
from depth_motion.data.segments import CutDetector
from depth_motion.geometry import cameras
from depth_motion.geometry.point_clouds import Colours, Points, back_project, point_cloud
from depth_motion.io.images import Map, Rgb
from depth_motion.io.media import Frame
from depth_motion.threads import FEW, in_parallel


class Tracked(NamedTuple):
    """A frame with its place in the first frame's axes and unit of length."""

    frame: Frame
    result: Example  # As `Predictor.motion` gives it, in the frame's own unit.
    world_from_camera: Float[np.ndarray, "4 4"]
    scale: float = 1.0  # The length of that unit in the first frame's.
    after_cut: bool = False


def track(
    motion: Callable[[Rgb, Rgb], Example], frames: Iterable[Frame], in_metres: bool
) -> Iterator[Tracked]:
    """Across a cut the camera is taken to stand still, and relative depth starts a new scale."""

    def predict(pair: tuple[Frame, Rgb | None]) -> tuple[Frame, Example, bool]:
        frame, following = pair
        result = motion(frame.image, frame.image if following is None else following)
        if following is None:
            result |= {"next_from_current": np.eye(4), "object_motion": 0 * result["object_motion"]}
        return frame, result, following is None

    pose, expected, after_cut = np.eye(4), None, False
    for frame, result, is_last in in_parallel(predict, _with_next(frames), FEW):
        scale = _scale(result["depth"], *expected) if expected else 1.0
        yield Tracked(frame, result, pose, scale, after_cut)

        step = np.array(result["next_from_current"], float)
        u, _, vt = np.linalg.svd(step[:3, :3])
        step[:3, :3] = u @ vt  # So that rounding does not add up to a matrix that evo refuses.
        step[:3, 3] *= scale
        pose, after_cut, expected = pose @ np.linalg.inv(step), is_last, None
        if not in_metres and not after_cut:
            expected = _carried(scale * result["depth"], result["intrinsics"], step)


def _with_next(frames: Iterable[Frame]) -> Iterator[tuple[Frame, Rgb | None]]:
    """Each frame, with the next picture of the same shot if there is one."""
    cuts, previous = CutDetector(), None
    for frame in frames:
        image = frame.image
        is_cut = cuts.is_cut(image)
        if previous:
            yield previous, None if is_cut or image.shape != previous.image.shape else image
        previous = frame
    if previous:
        yield previous, None


class Cloud:
    """The points of a whole clip. Frames are thinned as it grows, so memory is bounded."""

    _FRAMES, _POINTS_A_FRAME = 100, 15_000

    def __init__(self) -> None:
        self.parts: list[tuple[Points, Colours]] = []
        self._every = 1

    def add(self, index: int, tracked: Tracked) -> None:
        """Takes what stands still in a frame."""
        if index % self._every:
            return
        result, pose = tracked.result, tracked.world_from_camera
        travel = cv2.transform(np.abs(result["object_motion"]), np.ones((1, 3)))
        depth = np.where(travel > 0.01 * result["depth"], 0, tracked.scale * result["depth"])
        lens = result["intrinsics"]
        points, colours = point_cloud(tracked.frame.image, depth, lens, self._POINTS_A_FRAME)
        self.parts.append((points @ pose[:3, :3].T + pose[:3, 3], colours))
        if len(self.parts) > self._FRAMES:
            self.parts, self._every = self.parts[::2], 2 * self._every

    def joined(self) -> tuple[Points, Colours]:
        """All points, and their colours."""
        points, colours = zip(*self.parts, strict=True)
        return np.concatenate(points), np.concatenate(colours)


def _carried(
    depth: Map, intrinsics: Float[np.ndarray, "4"], next_from_current: Float[np.ndarray, "4 4"]
) -> tuple[Int[np.ndarray, "n 2"], Float[np.ndarray, " n"]]:
    """A few of a frame's points in the next frame: their pixels, and their depths."""
    points = back_project(depth, intrinsics, stride=max(depth.shape[1] // 64, 1)).reshape(-1, 3)
    points = points @ next_from_current[:3, :3].T + next_from_current[:3, 3]
    x, y, z = points[points[:, 2] > 0].T
    columns, rows = cameras.project(x, y, z, np.asarray(intrinsics)[None])
    return np.rint(np.column_stack([rows.ravel(), columns.ravel()])).astype(int), z


def _scale(depth: Map, pixels: Int[np.ndarray, "n 2"], expected: Float[np.ndarray, " n"]) -> float:
    """What makes a frame's relative depth agree with the frame before."""
    inside = ((pixels >= 0) & (pixels < depth.shape)).all(1)
    return float(np.median(expected[inside] / depth[*pixels[inside].T])) if inside.any() else 1.0
