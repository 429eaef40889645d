"""Whether footage has the parallax that depth is learned from."""

import collections
import dataclasses
import itertools
import statistics

import cv2
import numpy as np
from jaxtyping import Float

from depth_motion import progress
from depth_motion.data.prepared import Frames
from depth_motion.errors import UserError
from depth_motion.geometry import two_view
from depth_motion.io.images import Luma, to_grey

Corners = Float[np.ndarray, "corners 2"]

_WINDOWS, _WINDOW_FRAMES = 48, 6  # In each video, and in each window.
_STILL, _TURNS = "the camera stands still", "the camera only turns"
_TRAVELS, _UNCLEAR = "it travels", "it is unclear"
_TOLERANCE = 0.002  # Of the width: what tracking and a slightly bent lens leave.
_SHIFT_SHARE, _TURN_SHARE = 0.6, 0.85
_FOCALS = np.geomspace(0.3, 3, 60)  # In units of the longer side.


def with_parallax(frames: Frames) -> Frames:
    """Leaves out, and names, each video whose camera only stands or turns. It refuses if all do."""
    windows = collections.defaultdict[int, list[range]](list)
    for segment in frames.segments:
        end = segment.start + segment.length
        starts = range(segment.start, end - 1, _WINDOW_FRAMES - 1)
        windows[segment.video] += [
            range(start, min(start + _WINDOW_FRAMES, end)) for start in starts
        ]
    faults = {video: fault for video, own in windows.items() if (fault := _fault(frames, own))}
    causes = progress.some([f"in {frames.videos[video]} {own}" for video, own in faults.items()])
    kept = [segment for segment in frames.segments if segment.video not in faults]
    if faults and not any(segment.length > 1 for segment in kept):
        raise UserError(
            f"The footage has no parallax: {causes}. Depth is learned from a camera that travels. "
            "To train on it regardless, pass --config.data.needs_parallax=False."
        )
    if faults:
        progress.notice(f"Leaving out footage with no parallax: {causes}.")
    return dataclasses.replace(frames, segments=kept)


def _fault(frames: Frames, windows: list[range]) -> str:
    """Nothing, as soon as one window has parallax, or if most cannot be judged."""
    verdicts = []
    for window in windows[:: -(-len(windows) // _WINDOWS) or 1]:
        greys = [to_grey(frames[index]["image"]) for index in window]
        verdicts.append(_STILL if _stands_still(greys[0], greys[-1]) else _judge(greys))
        if verdicts[-1] == _TRAVELS:
            return ""
    faults = [verdict for verdict in verdicts if verdict != _UNCLEAR]
    return statistics.mode(faults) if faults and 2 * len(faults) >= len(verdicts) else ""


def _stands_still(first: Luma, last: Luma) -> bool:
    """Whether, all over the picture, most textured blocks change less than a shift would make them.

    Tracking would not do: it is dragged along by whatever moves nearby.
    """
    first, last = (cv2.GaussianBlur(own.astype(np.float32), (0, 0), 1) for own in (first, last))
    shifted = np.mean([np.abs(first - np.roll(first, 1, axis)) for axis in (0, 1)], 0)
    change, texture = (
        cv2.resize(own, (16, 12), interpolation=cv2.INTER_AREA)
        for own in (np.abs(first - last), shifted)
    )
    textured = texture > 0.5
    same = textured & (change < 0.5 * texture)
    halves = np.s_[:6], np.s_[6:], np.s_[:, :8], np.s_[:, 8:]
    everywhere = all(same[half].sum() > textured[half].sum() / 3 for half in halves)
    return everywhere and bool(same.sum() > textured.sum() / 2)


def _judge(greys: list[Luma]) -> str:
    """The camera only turns if one rotation explains nearly all of the picture."""
    (before, after), size = _tracks(greys), greys[0].shape
    if len(before) < two_view.FEWEST_MATCHES:
        return _UNCLEAR
    tolerance = max(_TOLERANCE * size[1], 0.4)

    def share(moved: Corners) -> float:
        fits = np.linalg.norm(moved - after, axis=1) < tolerance
        return two_view.share_of_picture(before, fits, size)

    # One shift for all is also what travelling along a wall gives.
    homography, inliers = cv2.findHomography(before, after, cv2.RANSAC, tolerance)
    if homography is None or share(before + np.median(after - before, 0)) > _SHIFT_SHARE:
        return _UNCLEAR
    turns = (_turned(before, after, inliers.ravel() > 0, size, focal) for focal in _FOCALS)
    return _TURNS if max(map(share, turns)) > _TURN_SHARE else _TRAVELS


def _turned(
    before: Corners, after: Corners, sure: np.ndarray, size: tuple[int, ...], focal: float
) -> Corners:
    """Where the corners go under the rotation that best explains the `sure` ones."""
    centre, length = (np.array(size[1::-1]) - 1) / 2, focal * max(size[:2])
    rays, matches = ((own - centre) / length for own in (before, after))
    return two_view.turned(rays, two_view.fit_rotation(rays, matches, sure)) * length + centre


def _tracks(greys: list[Luma]) -> tuple[Corners, Corners]:
    """Corners of the first frame, and where they are in the last that most of them reach."""
    found = cv2.goodFeaturesToTrack(greys[0], 300, 0.005, greys[0].shape[1] / 48)
    before = after = np.zeros((0, 2), np.float32) if found is None else found.reshape(-1, 2)
    for number, (earlier, later) in enumerate(itertools.pairwise(greys) if len(before) else ()):
        moved, there, _ = cv2.calcOpticalFlowPyrLK(earlier, later, after, after.copy())
        back, again, _ = cv2.calcOpticalFlowPyrLK(later, earlier, moved, moved.copy())
        sound = ((there & again).ravel() > 0) & (np.linalg.norm(back - after, axis=1) < 0.5)
        # Near the border a tracker's window hangs over the edge, and it drifts.
        sound &= ((moved > 10) & (moved < np.subtract(later.shape[::-1], 11))).all(1)
        sound &= ((after > 10) & (after < np.subtract(later.shape[::-1], 11))).all(1)
        if number and sound.sum() < 2 * two_view.FEWEST_MATCHES:
            break
        if not sound.any():
            return before[sound], after[sound]
        before, after = before[sound], moved[sound]
    return before, after
