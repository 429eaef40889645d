"""The flow and the pose of training pairs: measured when first drawn, and then kept on disk."""

import contextlib
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from depth_motion.data.prepared import Frames
from depth_motion.data.sources import Frame
from depth_motion.geometry import two_view
from depth_motion.geometry.two_view import Measurement
from depth_motion.io import files

STRIDE = 4  # Pixels of a frame for each of its flow.
_REVISION = 1  # Goes up when the same frames are measured differently.
_AT_ONCE, _TOGETHER = 1_000, 16  # Pairs that need not wait for their turn; pairs that share one.


class Measurements:
    """With a `ramp`, one more pair may be measured for every `ramp` examples that are drawn.

    So the cores keep up with a GPU from the first step on, and which pairs have flow at a step
    does not depend on timing.
    """

    def __init__(self, frames: Frames, ramp: int, takes_poses: bool = False) -> None:
        self._takes_poses = takes_poses
        self._ramp, blocks = ramp, len(frames.records) // _TOGETHER + 1
        # Beside the prepared data, where the user has made room.
        self._folder = frames.folder and Path(frames.folder).parent / f"flow_{_REVISION}"
        self._turns = _TOGETHER * np.random.default_rng(0).permutation(blocks)

    def __call__(
        self, record: int, pair: Sequence[Frame], intrinsics: np.ndarray, position: int
    ) -> Sequence[Measurement]:
        """There and back, for the pair that begins at that record."""
        height, width, _ = pair[0]["image"].shape
        size = height // STRIDE, width // STRIDE
        if self._ramp and self._turns[record // _TOGETHER] > _AT_ONCE + position / self._ramp:
            return [two_view.unmeasured(size)] * 2
        inputs = pair[0]["image"], pair[1]["image"], intrinsics
        poses = [own["world_from_camera"] for own in pair if "world_from_camera" in own]
        known = None
        if self._takes_poses and len(poses) == 2:
            known = two_view.pose_of(np.linalg.inv(poses[1]) @ poses[0])
        maps = [("flow", "f2", (*size, 2)), ("weight", "f2", size)]
        layout = np.dtype(
            [*maps, ("rotation", "f4", (3, 3)), ("direction", "f4", 3), ("is_known", "?")]
        )

        def measure() -> np.ndarray:
            return np.array(
                [tuple(two_view.resized(x, size)) for x in two_view.measure(*inputs, known)], layout
            )

        key = hashlib.sha1(b"".join(own.tobytes() for own in (*inputs, *(known or ())))).hexdigest()
        stored = _kept(self._folder / key[:2] / key, layout, measure) if self._folder else measure()
        flow, weight, *pose = (stored[name] for name in Measurement._fields)
        return list(map(Measurement, flow.astype(np.float32), weight.astype(np.float32), *pose))


def _kept(path: Path, layout: np.dtype, measure: Callable[[], np.ndarray]) -> np.ndarray:
    """On a disk that is full or read-only, a pair is measured each time."""
    with contextlib.suppress(OSError):
        if len(stored := np.fromfile(path, layout)) == 2:
            return stored
    stored = measure()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with files.replacing(path) as partial:
            partial.write_bytes(stored.tobytes())
    return stored
