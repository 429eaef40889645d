"""Following corners through a clip, on the host.

Lucas and Kanade's search carries a corner from frame to frame. An affine fit to the patch that it
was first seen in then takes out the drift, and ends the track once it shows something else.
"""

import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from depth_motion.errors import UserError
from depth_motion.geometry import optical_flow
from depth_motion.geometry.optical_flow import Points
from depth_motion.io.images import Luma, Map, Rgb, to_grey

Indices = Int[np.ndarray, "n"]

_MOST_PIXELS = 500_000  # Larger frames are shrunk, which bounds the time.
_CELLS = 2000  # Each holds a track at most, so that no busy thing outvotes the scene.
_LEAST_SIDE = 48  # Smaller ones are stretched.
_LEAST_STRENGTH = 4.0  # Of a corner, in squared grey levels. Sensor noise stays below it.
_RADIUS = 6  # Of a patch.
_ROUND_TRIP = 1.0  # Pixels by which the way there and back may miss.
_LEAST_CORRELATION = 0.9
_KEYFRAME_SHIFT = 0.015  # Of the diagonal.
_KEYFRAME_SURVIVORS = 0.6
_LONGEST = 64  # Keyframes. It bounds the bandwidth of the adjustment.
_GRID = np.float32([(x, y, 1) for y, x in np.ndindex(2 * _RADIUS + 1, 2 * _RADIUS + 1)]).T
_GRID[:2] -= _RADIUS


class Block(NamedTuple):
    """Some tracks in some frames, both ascending, as a table."""

    frames: Indices
    ids: Indices
    pixels: Float[np.ndarray, "frames 2 ids"]
    sweeps: Float[np.ndarray, "frames 2 ids"]
    is_seen: Bool[np.ndarray, "frames ids"]


class Tracks(NamedTuple):
    """Tracks are numbered as they start, which is at a keyframe, and have no gaps."""

    ids: Sequence[Indices]  # Of those in each frame, ascending.
    pixels: Sequence[Points]
    sweeps: Sequence[Points]  # The shift of each, were the rows read out over a frame's time.
    keyframes: Indices  # The first and the last frame are among them.
    colours: UInt8[np.ndarray, "tracks 3"]
    size: tuple[int, ...]  # That `pixels` refer to.
    input_size: tuple[int, ...]

    @classmethod
    def of(cls, ids: Sequence[Indices], pixels: Sequence[Points], *others: Any) -> "Tracks":
        """From all but the sweeps, which follow from each track's speed and row."""
        tracks, sweeps = cls(ids, pixels, pixels, *others), []
        for frame, own in enumerate(pixels):
            near = np.arange(max(frame - 1, 0), min(frame + 2, len(ids)))
            block = tracks.block(near, ids[frame])
            is_step = block.is_seen[1:] & block.is_seen[:-1]
            steps = np.diff(block.pixels, axis=0) * is_step[:, None]
            speed = steps.sum(0) / is_step.sum(0).clip(1)
            sweeps.append((speed.T * (own[:, 1:] / tracks.size[0] - 0.5)).astype(np.float32))
        return tracks._replace(sweeps=sweeps)

    def at_keyframes(self) -> "Tracks":
        """As if there were no other frames."""
        ids, pixels, sweeps = ([own[i] for i in self.keyframes] for own in self[:3])
        return self._replace(ids=ids, pixels=pixels, sweeps=sweeps, keyframes=np.arange(len(ids)))

    def only(self, is_kept: Bool[np.ndarray, "tracks"]) -> "Tracks":
        """They keep their numbers."""
        kept = [is_kept[ids] for ids in self.ids]
        ids, pixels, sweeps = (list(map(operator.getitem, own, kept)) for own in self[:3])
        return self._replace(ids=ids, pixels=pixels, sweeps=sweeps)

    def spans(self) -> tuple[Indices, Indices]:
        """Each track's first and last frame."""
        first, last = np.zeros((2, len(self.colours)), int)
        for frame, ids in enumerate(self.ids):
            last[ids] = frame
            first[self.ids[-1 - frame]] = len(self.ids) - 1 - frame
        return first, last

    def block(self, frames: Indices, ids: Indices) -> Block:
        pixels, sweeps = np.zeros((2, len(frames), 2, len(ids)), np.float32)
        is_seen = np.zeros((len(frames), len(ids)), bool)
        for row, frame in enumerate(frames):
            if len(present := self.ids[frame]):
                places = np.searchsorted(present, ids).clip(max=len(present) - 1)
                pixels[row], sweeps[row] = (
                    self.pixels[frame][places].T,
                    self.sweeps[frame][places].T,
                )
                is_seen[row] = present[places] == ids
        return Block(frames, ids, pixels, sweeps * is_seen[:, None], is_seen)


class _Live(NamedTuple):
    """The tracks that are being followed."""

    ids: Indices
    warps: Float[np.ndarray, "n 2 3"]  # From the first patch to this frame.
    patches: Float[np.ndarray, "n pixels"]
    solvers: Float[np.ndarray, "n 6 pixels"]  # From a patch's error to a step of its warp.
    at_keyframe: Points
    life: Indices  # Keyframes to go.

    @property
    def pixels(self) -> Points:
        return np.ascontiguousarray(self.warps[..., 2])

    def only(self, kept: np.ndarray) -> "_Live":
        return _Live(*(own[kept] for own in self))


def track(frames: Iterable[Rgb]) -> Tracks:
    """Reads each frame once, and keeps only the one before."""
    frames = iter(frames)
    if (first := next(frames, None)) is None:
        raise UserError("There are no frames to follow the camera through.")
    shrink = min(1, (3 * _MOST_PIXELS / first.size) ** 0.5)
    size = tuple(max(_LEAST_SIDE, round(shrink * side)) for side in first.shape[:2])
    ids: list[Indices] = []
    pixels, keyframes, colours = [], [], []
    previous, count, at_keyframe = np.zeros(size, np.uint8), 0, 0
    live = _start(np.float32(previous), np.zeros((0, 2), np.float32), 0)
    for number, image in enumerate(itertools.chain([first], frames)):
        if image.shape != first.shape:
            raise UserError(f"Frame {number} of the clip is not of the first frame's size.")
        image = cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA)
        grey = to_grey(image)
        smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.8)
        live = _refine(_follow(live, previous, grey), smooth)
        if ids and len(live.ids) < _KEYFRAME_SURVIVORS * len(ids[-1]):
            keyframes.append(number - 1)  # The last sight of the many that end at once.
        if _needs_keyframe(live, at_keyframe, size):
            live = _thin(live, size)
            new = _start(smooth, _corners(smooth, live.pixels), count)
            live = _Live(*map(np.concatenate, zip(live, new, strict=True)))
            count, at_keyframe = count + len(new.ids), len(live.ids)
            colours.append(image[*new.pixels.T[::-1].astype(int)])
            keyframes.append(number)
        ids.append(live.ids)
        pixels.append(live.pixels)
        previous = grey
    chosen = np.union1d(keyframes, [len(ids) - 1])
    return Tracks.of(ids, pixels, chosen, np.concatenate(colours), size, first.shape[:2])


def _follow(live: _Live, image: Luma, other: Luma) -> _Live:
    """The tracks that find their way there and back, from where coarse dense flow puts them."""
    if not len(live.ids):
        return live

    def search(one: Luma, two: Luma, start: Points, guess: Points) -> Points:
        return cv2.calcOpticalFlowPyrLK(
            one, two, start, guess.copy(), winSize=(16, 16), maxLevel=1,
            criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.03),
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )[0]  # fmt: skip

    dense: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    start, flow = live.pixels, dense.calc(image, other, None)
    there = search(image, other, start, start + flow[*start.T[::-1].astype(int)])
    back = search(other, image, there, start)
    warps = np.dstack([live.warps[..., :2], there])
    return live._replace(warps=warps).only(np.linalg.norm(back - start, axis=1) < _ROUND_TRIP)


def _refine(live: _Live, image: Map) -> _Live:
    """Inverse-compositional steps (Baker and Matthews 2004), whatever the exposure."""
    warps = live.warps
    for _ in range(6):
        patches = _standardised(_sample(image, warps))[0]
        step = (live.solvers @ (patches - live.patches)[..., None]).reshape(-1, 2, 3)
        warps = warps - warps[..., :2] @ step
    is_alike = (patches * live.patches).sum(1) > _LEAST_CORRELATION
    is_near = np.linalg.norm(warps[..., 2] - live.pixels, axis=1) < 2 * _ROUND_TRIP
    stretch = np.linalg.svd(warps[..., :2], compute_uv=False)
    is_whole = (stretch[:, 0] < 2.5) & (stretch[:, 1] > 0.5)
    room = np.minimum(warps[..., 2], np.subtract(image.shape[::-1], 1) - warps[..., 2])
    is_inside = (room > _RADIUS * np.abs(warps[..., :2]).sum(2) - 1).all(1)
    return live._replace(warps=warps).only(is_alike & is_near & is_whole & is_inside)


def _needs_keyframe(live: _Live, at_keyframe: int, size: tuple[int, ...]) -> bool:
    if len(live.ids) <= _KEYFRAME_SURVIVORS * at_keyframe:
        return True
    shifts = np.linalg.norm(live.pixels - live.at_keyframe, axis=1)
    return bool(np.quantile(shifts, 0.6) > _KEYFRAME_SHIFT * np.hypot(*size))


def _spacing(size: tuple[int, ...]) -> int:
    return max(_RADIUS, round((size[0] * size[1] / _CELLS) ** 0.5))


def _thin(live: _Live, size: tuple[int, ...]) -> _Live:
    """At a keyframe, the oldest of tracks that have run together stays."""
    live = live._replace(at_keyframe=live.pixels, life=live.life - 1).only(live.life > 0)
    cells = live.pixels // (_spacing(size) / 2) @ (1, size[1])
    return live.only(np.sort(np.unique(cells, return_index=True)[1]))


def _corners(image: Map, taken: Points) -> Points:
    """Away from the border, from each other and from those `taken`."""
    spacing, free = _spacing(image.shape), np.zeros(image.shape, np.uint8)
    inner = (slice(_RADIUS + 1, -_RADIUS - 1),) * 2
    free[inner] = 1
    for pixel in taken.round().astype(int).tolist():
        cv2.circle(free, pixel, spacing, 0, -1)
    strength = cv2.cornerMinEigenVal(image, 7)
    is_peak = (strength == cv2.dilate(strength, np.ones((3, 3)))) & (strength > _LEAST_STRENGTH)
    rows, columns = np.nonzero(is_peak & (free > 0))
    corners = []
    for pixel in np.c_[columns, rows][np.argsort(-strength[rows, columns])].tolist():
        if free[pixel[1], pixel[0]]:
            corners.append(pixel)
            cv2.circle(free, pixel, spacing, 0, -1)
    return np.array(corners, np.float32).reshape(-1, 2)


def _start(image: Map, corners: Points, first_id: int) -> _Live:
    ids = np.arange(first_id, first_id + len(corners), dtype=np.int32)
    warps = np.dstack([np.tile(np.eye(2, dtype=np.float32), (len(ids), 1, 1)), corners])
    patches, contrast = _standardised(_sample(image, warps))
    slopes = (_sample(own, warps) / contrast for own in optical_flow.gradient(image))
    jacobian = np.hstack([own[:, None] * _GRID for own in slopes])
    # What a change of brightness or contrast would explain says nothing of the warp.
    jacobian -= jacobian.mean(2, keepdims=True) + jacobian @ patches[..., None] * patches[:, None]
    damping = np.diag(np.float32([0.02, 0.02, 1e-4] * 2))
    solvers = np.linalg.inv(jacobian @ jacobian.mT + damping) @ jacobian
    # Lives differ, so that the tracks of one keyframe do not all end at another.
    return _Live(ids, warps, patches, solvers, corners, _LONGEST - ids % (_LONGEST // 2))


def _sample(image: Map, warps: Float[np.ndarray, "n 2 3"]) -> Float[np.ndarray, "n pixels"]:
    x, y = warps[:, 0] @ _GRID, warps[:, 1] @ _GRID
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE) if len(x) else x


def _standardised(patches: Float[np.ndarray, "n pixels"]) -> tuple[np.ndarray, np.ndarray]:
    """With no mean and unit length, and the length that they had."""
    patches = patches - patches.mean(1, keepdims=True)
    contrast = np.sqrt(np.vecdot(patches, patches))[:, None] + 1e-3
    return patches / contrast, contrast
