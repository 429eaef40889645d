"""Divides a shot into runs: stretches in which each frame continues the one before."""

import dataclasses
from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from depth_motion.data.sources import Frame
from depth_motion.io.images import Rgb

STILL = 0.01  # The mean absolute difference at or below which a frame shows nothing new.
_CUT_RANGE = (0.06, 0.2)  # A cut changes the thumbnail by three times the usual, within these.


@dataclasses.dataclass
class Run:
    """Consecutive records of a prepared dataset."""

    shot: str
    video: int
    start: int
    first_number: int
    length: int = 0
    stereo_partner: str = ""


def mark_runs(
    frames: Iterable[Frame], drop_still: bool, unedited: bool
) -> Iterator[tuple[Frame, bool]]:
    """Yields the frames to keep, each with whether it starts a run.

    In `unedited` footage a run goes on across dropped frames, so that a slow camera still gives
    pairs, and it ends at a cut. Elsewhere, frames of a run are evenly spaced in time.
    """
    last: Frame | None = None
    usual_change = 0.05
    for frame in frames:
        if last is None or frame["source_size"] != last["source_size"]:
            starts = True
        elif drop_still and _difference(frame["image"], last["image"]) <= STILL:
            continue
        elif unedited:
            change = _difference(_thumbnail(frame["image"]), _thumbnail(last["image"]))
            starts = bool(change > np.clip(3 * usual_change, *_CUT_RANGE))
            usual_change += 0.3 * (change - usual_change)
        else:
            starts = frame["number"] != last["number"] + 1
        yield frame, starts
        last = frame


def _difference(a: Rgb, b: Rgb) -> float:
    return cv2.norm(a, b, cv2.NORM_L1) / (255 * a.size)


def _thumbnail(image: Rgb) -> Rgb:
    return cv2.resize(image, (16, 12), interpolation=cv2.INTER_AREA)
