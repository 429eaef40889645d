"""Divides a shot into segments: stretches in which each frame continues the one before."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import cv2
import numpy as np

from depth_motion.data.sources import Frame
from depth_motion.io.images import Rgb, to_grey

_STILL = 0.01  # The mean absolute difference at or below which a frame shows nothing new.
_CUT_RANGE = (0.06, 0.2)  # A cut changes the thumbnail by three times the usual, within these.


@dataclasses.dataclass
class Segment:
    """Consecutive records of a prepared dataset."""

    shot: str
    video: int
    start: int
    first_number: int
    length: int = 0
    stereo_partner: str = ""
    # The numbers of frames that a published list leaves out, stored as its frames' neighbours.
    neighbours: list[int] = dataclasses.field(default_factory=list)

    def add(self, frame: Frame) -> None:
        """Takes the next record's frame."""
        self.length += 1
        if not frame.get("is_target", True):
            self.neighbours.append(frame["number"])


def from_json(stored: Iterable[Any]) -> list[Segment]:
    """The inverse of `dataclasses.asdict` for each."""
    return [Segment(**segment) for segment in stored]


class CutDetector:
    """Follows how much a shot's frames usually change, to notice a jump."""

    def __init__(self) -> None:
        self._last: Rgb | None = None
        self.usual_change = 0.05

    def is_cut(self, image: Rgb) -> bool:
        """Takes the next frame."""
        last, self._last = self._last, cv2.resize(image, (16, 12), interpolation=cv2.INTER_AREA)
        if last is None:
            return False
        change, usual = _difference(self._last, last), self.usual_change
        self.usual_change += 0.3 * (change - usual)
        return bool(change > np.clip(3 * usual, *_CUT_RANGE))


def mark_segments(
    frames: Iterable[Frame | None],
    drop_still: bool,
    cuts: CutDetector | None,
    min_shift: float = 0.0,
) -> Iterator[tuple[Frame, bool]]:
    """Yields the frames to keep, each with whether it starts a segment.

    In unedited footage, which comes with a detector of `cuts`, a segment goes on across dropped
    frames, so that a slow camera still gives pairs, and it ends at a cut. Frames are dropped there
    until things have moved by `min_shift` of the width. Elsewhere, a segment's frames are evenly
    spaced in time. Frames that a published list has decided on are never dropped. None stands for
    a frame that could not be read, and ends a segment.
    """
    last: Frame | None = None
    for frame in frames:
        if frame is None:
            last = None
            continue
        resized = last is None or frame["source_size"] != last["source_size"]
        may_drop = drop_still and not resized and "is_target" not in frame
        if last and may_drop and _is_still(frame["image"], last["image"]):
            continue
        starts = bool(cuts and cuts.is_cut(frame["image"])) or resized
        if last and not cuts:
            starts |= frame["number"] != last["number"] + 1
        elif last and not starts and _moved_less(last["image"], frame["image"], min_shift):
            continue
        yield frame, starts
        last = frame


def _is_still(a: Rgb, b: Rgb) -> bool:
    return _difference(a, b) <= _STILL


def _moved_less(earlier: Rgb, later: Rgb, limit: float) -> bool:
    return bool(limit) and _shift(earlier, later) < limit


def _shift(earlier: Rgb, later: Rgb) -> float:
    """How far the faster quarter of the corners move, as a share of the width.

    A camera that goes forwards hardly moves the rest, and neither does a passer-by move these.
    """
    first, second = to_grey(earlier), to_grey(later)
    corners = cv2.goodFeaturesToTrack(first, 200, 0.005, first.shape[1] / 32)
    if corners is None:
        return 0.0
    moved, found, _ = cv2.calcOpticalFlowPyrLK(first, second, corners, corners.copy())
    distances = np.where(found, np.linalg.norm(moved - corners, axis=-1), first.shape[1])
    return float(np.quantile(distances, 0.75)) / first.shape[1]


def _difference(a: Rgb, b: Rgb) -> float:
    return cv2.norm(a, b, cv2.NORM_L1) / (255 * a.size)
