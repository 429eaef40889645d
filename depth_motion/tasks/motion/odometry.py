"""Chaining a clip's frames into one trajectory and one scale."""

import collections
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from depth_motion.data.pipeline import Example
from depth_motion.data.segments import CutDetector
from depth_motion.geometry import cameras
from depth_motion.geometry.point_clouds import back_project
from depth_motion.geometry.two_view import Measurement
from depth_motion.io.images import Map, Rgb
from depth_motion.io.media import Frame
from depth_motion.ops.resize import Size
from depth_motion.tasks.motion import fusion
from depth_motion.tasks.motion.objects.persistence import lasting
from depth_motion.tasks.motion.objects.placement import Things, Transform

TRANSLATION = np.pad(np.ones((3, 1), np.float32), ((0, 1), (3, 0)))  # Its place in a transform.
_FOLLOWING = 0.1  # How much of the way to the network's scale each frame goes.
_STEADY_FRAMES = 300  # Over which a shot's unit is measured in metres.
_FEWEST_POINTS = 20


class Tracked(NamedTuple):
    """A frame with its place in the first frame's axes and unit of length."""

    frame: Frame
    result: Example  # As `motion` gives it, in the frame's own unit.
    world_from_camera: Transform
    scale: float = 1.0  # The length of that unit in the first frame's.
    after_cut: bool = False


class Anchor(NamedTuple):
    """What bundle adjustment says of a frame, in the unit of its shot."""

    step: Transform  # To the next frame.
    places: Float[np.ndarray, "points 2"]  # Where it sees points, as shares of the network's input.
    depths: Float[np.ndarray, " points"]
    extent: Float[np.ndarray, "2"]  # The least and the most inverse depth of what stands still.


class Pair(NamedTuple):
    """A frame and the next, as the network and their flow show them."""

    result: Example  # In the network's pixels and the frame's own unit.
    size: Size  # Of the network's input, which its intrinsics are for.
    measured: tuple[Measurement, Measurement] | None = None
    is_moving: Map | None = None  # Like the measurements, on half the network's size.
    things: Things | None = None
    anchor: Anchor | None = None


def chain(
    pairs: Iterable[tuple[Frame, Pair, bool]], in_metres: bool
) -> Iterator[tuple[Tracked, Pair]]:
    """Each pair comes with whether its frame ends a shot. Across that cut the camera stands still.

    Anchors give the path and the scale. Without them, each frame is fitted to the one before.
    """
    pose, unit, after_cut = np.eye(4), 1.0, False
    expected, earlier, gauge = None, None, _Gauge()
    for frame, pair, is_last in pairs:
        result, anchor = pair.result, pair.anchor
        # From here on, lengths are in the first frame's unit.
        scale = _scale(result["depth"], *expected) if expected else 1.0
        if in_metres and not anchor:  # The network's own scale wins in the long run.
            earlier = earlier and earlier.scaled(scale**-_FOLLOWING)
            scale **= 1 - _FOLLOWING
        step = _rigid(np.eye(4) if is_last else result["next_from_current"], scale)
        if anchor:
            gauge, scale = gauge.updated(result["depth"], anchor, scale, in_metres)
            anchor = anchor._replace(depths=gauge.factor * anchor.depths)
            step = _rigid(anchor.step, gauge.factor)
        else:
            gauge = _Gauge(is_broken=True)
        depth = scale * result["depth"]
        if pair.measured:
            depth, step, earlier = _fused(pair, depth, step, earlier, anchor)
        # A unit that jumped from frame to frame would flicker, and a fixed one would drift.
        share = 0 if anchor else _FOLLOWING / 5 if pair.measured and expected else 1
        unit = 1.0 if in_metres or after_cut else unit ** (1 - share) * scale**share
        lengths = {
            "depth": depth / unit,
            "next_from_current": _rigid(step, 1 / unit),
            "object_motion": result["object_motion"] * (0 if is_last else scale / unit),
        }
        yield Tracked(frame, result | lengths, pose, unit, after_cut), pair

        pose, after_cut = pose @ np.linalg.inv(step), is_last
        if after_cut or (in_metres and not pair.measured):
            expected, earlier, gauge = None, None, _Gauge()
        else:
            expected = _carried(depth, _camera(pair, depth.shape), step)


class _Gauge(NamedTuple):
    """The length of the anchors' unit, which lasts for as long as every frame has one."""

    factor: float = 1.0
    frames: int = 0
    is_broken: bool = False  # By a frame with none, after which the unit may be another.

    def updated(
        self, depth: Map, anchor: Anchor, scale: float, in_metres: bool
    ) -> tuple["_Gauge", float]:
        """Also the network's scale in this frame. `scale` is what the frame before suggests."""
        if len(anchor.depths) < _FEWEST_POINTS:
            return self, scale
        own = _scale(depth, (anchor.places[:, ::-1] * depth.shape).astype(int), anchor.depths)
        factor = scale / own if self.is_broken else self.factor
        if in_metres:  # Over a long drive the network's metres hold, and the adjustment drifts.
            factor /= (factor * own) ** (1 / min(self.frames + 1, _STEADY_FRAMES))
        return _Gauge(factor, self.frames + 1), factor * own


def _rigid(step: Transform, scale: float) -> Transform:
    """With its translation scaled, and no rounding to add up to a matrix that evo refuses."""
    step = np.where(TRANSLATION, scale, 1) * np.array(step, float)
    u, _, vt = np.linalg.svd(step[:3, :3])
    step[:3, :3] = u @ vt
    return step


def _camera(pair: Pair, size: tuple[int, ...]) -> Float[np.ndarray, "4"]:
    return cameras.resize_intrinsics(pair.result["intrinsics"], pair.size, size)


def _fused(
    pair: Pair, depth: Map, step: Transform, earlier: fusion.Memory | None, anchor: Anchor | None
) -> tuple[Map, Transform, fusion.Memory]:
    assert pair.measured and pair.is_moving is not None
    camera, guess = _camera(pair, pair.is_moving.shape), float(np.linalg.norm(step[:3, 3]))
    given = depth, 1 - pair.is_moving, camera, earlier, pair.measured, guess
    depth, memory = fusion.fuse(*given, anchor and (anchor.places, anchor.depths))
    return depth, _rigid(step, memory.travel / guess if guess else 1), memory


def confirmed(pairs: Iterable[tuple[Frame, Pair, bool]]) -> Iterator[tuple[Frame, Pair, bool]]:
    """Without the things that last too briefly to be believed."""
    waiting = collections.deque[tuple[Frame, Pair, bool]]()  # `tee` would hold dozens of frames.

    def searched() -> Iterator[Things | None]:
        for frame, pair, is_last in pairs:
            waiting.append((frame, pair, is_last))
            yield None if is_last else pair.things

    for things in lasting(searched()):
        frame, pair, is_last = waiting.popleft()
        yield frame, pair._replace(things=things or pair.things), is_last


def with_next(frames: Iterable[Frame]) -> Iterator[tuple[Frame, Rgb | None]]:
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


def _carried(
    depth: Map, intrinsics: Float[np.ndarray, "4"], next_from_current: Transform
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
