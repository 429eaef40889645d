"""The flow and the pose of training pairs: measured when first drawn, and then kept on disk."""

import contextlib
import hashlib
from collections.abc import Sequence

import numpy as np

from depth_motion import runtime
from depth_motion.data.prepared import Frames
from depth_motion.data.sources import Frame
from depth_motion.errors import UserError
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

    def __init__(self, frames: Frames, ramp: int) -> None:
        self._ramp, blocks = ramp, len(frames.records) // _TOGETHER + 1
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
        key = hashlib.sha1(b"".join(own.tobytes() for own in inputs)).hexdigest()
        path = runtime.cache_home() / f"flow_{_REVISION}/{key[:2]}/{key}"
        layout = np.dtype(
            [
                ("f", "f2", (*size, 2)),
                ("w", "f2", size),
                ("r", "f4", (3, 3)),
                ("d", "f4", 3),
                ("k", "?"),
            ]
        )
        stored = np.zeros(0, layout)
        with contextlib.suppress(OSError):
            stored = np.fromfile(path, layout)
        if len(stored) != 2:
            both = (tuple(two_view.resized(own, size)) for own in two_view.measure(*inputs))
            stored = np.array(list(both), layout)
            with contextlib.suppress(OSError, UserError):  # With no room, it is measured again.
                path.parent.mkdir(parents=True, exist_ok=True)
                with files.replacing(path) as partial:
                    partial.write_bytes(stored.tobytes())
        maps = (stored[name].astype(np.float32) for name in "fw")
        return list(map(Measurement, *maps, *(stored[name] for name in "rdk")))
