"""Chaining a clip's motions into one trajectory and one point cloud."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int

from depth_motion.data.pipeline import Example
from depth_motion.data.segments import CutDetector
from depth_motion.geometry import cameras
from depth_motion.geometry.point_clouds import Colours, Points, back_project, point_cloud
from depth_motion.io.images import Map, Rgb
from depth_motion.io.media import Frame
from depth_motion.tasks.motion import fusion
from depth_motion.threads import FEW, in_parallel

TRANSLATION = np.pad(np.ones((3, 1), np.float32), ((0, 1), (3, 0)))  # Its place in a transform.
_FOLLOWING = 0.1  # How much of the way to the network's scale each frame goes.


class Tracked(NamedTuple):
    """A frame with its place in the first frame's axes and unit of length."""

    frame: Frame
    result: Example  # As `motion` gives it, in the frame's own unit.
    world_from_camera: Float[np.ndarray, "4 4"]
    scale: float = 1.0  # The length of that unit in the first frame's.
    after_cut: bool = False


def track(
    motion: Callable[[Rgb, Rgb | None], Example], frames: Iterable[Frame], in_metres: bool
) -> Iterator[Tracked]:
    """Across a cut the camera is taken to stand still, and relative depth starts a new scale.

    A result's intrinsics are for the "size" that it names. If it holds its pair's "measurements",
    the neighbouring frames correct its depth and its travel.
    """

    def predict(pair: tuple[Frame, Rgb | None]) -> tuple[Frame, Example, bool]:
        frame, following = pair
        result = motion(frame.image, following)
        if following is None:
            result |= {"next_from_current": np.eye(4), "object_motion": 0 * result["object_motion"]}
        return frame, result, following is None

    pose, unit, after_cut = np.eye(4), 1.0, False
    expected, earlier = None, None
    for frame, result, is_last in in_parallel(predict, _with_next(frames), FEW):
        # From here on, lengths are in the first frame's unit.
        scale = _scale(result["depth"], *expected) if expected else 1.0
        if in_metres:  # The network's own scale wins in the long run.
            earlier, scale = (
                earlier and earlier.scaled(scale**-_FOLLOWING),
                scale ** (1 - _FOLLOWING),
            )
        depth, step = scale * result["depth"], np.array(result["next_from_current"], float)
        u, _, vt = np.linalg.svd(step[:3, :3])
        step[:3, :3] = u @ vt  # So that rounding does not add up to a matrix that evo refuses.
        step[:3, 3] *= scale
        is_measured = "measurements" in result
        if is_measured:
            depth, step, earlier = _fused(result, depth, step, earlier)
        # A unit that jumped from frame to frame would flicker, and a fixed one would drift.
        share = _FOLLOWING / 5 if is_measured and expected else 1
        unit = 1.0 if in_metres else unit ** (1 - share) * scale**share
        lengths = {
            "depth": depth / unit,
            "next_from_current": step / np.where(TRANSLATION, unit, 1),
            "object_motion": result["object_motion"] * (scale / unit),
        }
        yield Tracked(frame, result | lengths, pose, unit, after_cut)

        pose, after_cut = pose @ np.linalg.inv(step), is_last
        if after_cut or (in_metres and not is_measured):
            expected, earlier = None, None
        else:
            expected = _carried(depth, _camera(result, depth.shape), step)


def _camera(result: Any, size: tuple[int, ...]) -> Float[np.ndarray, "4"]:
    return cameras.resize_intrinsics(result["intrinsics"], result["size"], size)


def _fused(
    result: Any, depth: Map, step: Float[np.ndarray, "4 4"], earlier: fusion.Memory | None
) -> tuple[Map, Float[np.ndarray, "4 4"], fusion.Memory]:
    measured, guess = result["measurements"], float(np.linalg.norm(step[:3, 3]))
    is_static = (~result["object_motion"].any(-1)).astype(np.float32)
    camera = _camera(result, measured[0].weight.shape)
    depth, memory = fusion.fuse(depth, is_static, camera, earlier, measured, guess)
    return depth, step * np.where(TRANSLATION, memory.travel / guess if guess else 1, 1), memory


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
