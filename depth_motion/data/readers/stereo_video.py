"""3D video or pictures, with both eyes packed into each frame."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

from depth_motion.data.readers import footage
from depth_motion.data.sources import Frame, Request, Shot, Source, is_listed
from depth_motion.errors import choose

# The axis that is split, and whether the left eye comes second. Frames are resized later, so it
# does not matter whether the eyes are squeezed.
_PACKINGS = {"sbs": (1, False), "cross": (1, True), "tb": (0, False)}


def shots(request: Request, downloads: Path) -> Iterator[Shot]:
    """The shots of `footage`, thinned and unpacked. Those that are held out are the test split."""
    axis, swapped = choose(_PACKINGS, request.options["packing"], "data.packing")

    def unpack(read: Callable[[], Frame]) -> Frame:
        frame = read()
        packed = frame["image"].swapaxes(0, axis)
        half = len(packed) // 2
        eyes = [x.swapaxes(0, axis).copy() for x in (packed[:half], packed[-half:])]
        return frame | {"image": eyes[swapped], "right": eyes[not swapped]}

    for shot in footage.shots(request, downloads):
        is_test = is_listed(Path(shot.name).stem, request.options["held_out"])
        if is_test == (request.split == "test"):
            kept = itertools.islice(shot.readers, 0, None, max(request.options["frame_step"], 1))
            yield dataclasses.replace(shot, readers=(functools.partial(unpack, r) for r in kept))


SOURCE = Source(
    shots,
    help=(
        "It should be a 3D video, or a folder of such videos or pictures. The test split is the "
        "videos and folders that config.data.held_out names."
    ),
    truths=("right_view",),
    options={"packing": "sbs", "held_out": "", "frame_step": 1},
    published=False,
)
