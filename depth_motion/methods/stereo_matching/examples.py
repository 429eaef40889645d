"""Training examples for a matcher: corresponding patches of a pair's two views."""

import dataclasses
import functools
import math
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int

from depth_motion.data.pipeline import Example
from depth_motion.data.prepared import Frames
from depth_motion.errors import UserError
from depth_motion.io import images
from depth_motion.io.images import Luma, Map
from depth_motion.ops.resize import Size
from depth_motion.threads import FEW, in_parallel

_CACHE_BYTES = 2**30  # Decoding a pair costs as much as hundreds of its patches.
# How many pairs the length of an epoch is estimated from. No paper's dataset has over 256.
_MEASURED, _MEASURED_FOR_PIXELS = 16, 256


@dataclasses.dataclass(frozen=True)
class Distortion:
    """The limits of uniform random changes. The defaults change nothing."""

    rotation: float = 0.0  # Degrees either way.
    scale: float = 1.0  # The smallest.
    horizontal_scale: float = 1.0
    shear: float = 0.0
    brightness: float = 0.0
    contrast: float = 1.0  # A factor either way.
    vertical_shift: float = 0.0


@dataclasses.dataclass(frozen=True)
class PatchSpec:
    """What an example holds, and how it is augmented."""

    size: Size
    both: Distortion
    right_only: Distortion  # On top of that.
    # If given, an example is one pixel's patch with a true and a false match, whose offsets lie
    # within the first and between the other two. Otherwise it is two strips, matched densely.
    offsets: tuple[float, ...] = ()
    bottom_rows: int = 0  # If set, only these are sampled.
    flip_rows: bool = False


class _View(NamedTuple):
    """Bytes take a quarter of the room of the standardised image that they stand for."""

    grey: Luma
    mean: float
    deviation: float


class _Pair(NamedTuple):
    left: _View
    rights: list[_View]
    odds: Float[np.ndarray, " rights"]
    disparity: Map
    labelled_before: Int[np.ndarray, " h+1"]  # How many pixels have truth above each row.

    @property
    def num_bytes(self) -> int:
        return self.disparity.nbytes + self.left.grey.nbytes * (1 + len(self.rights))

    def labelled_pixel(self, rng: np.random.Generator) -> tuple[int, int]:
        """The row and the column of a random one."""
        number = rng.integers(self.labelled_before[-1])
        y = int(self.labelled_before.searchsorted(number, "right")) - 1
        return y, int(np.isfinite(self.disparity[y]).nonzero()[0][number - self.labelled_before[y]])


class _Warp(NamedTuple):
    image_from_patch: Float[np.ndarray, "2 2"]
    shift: float
    gain: float
    bias: float


class Patches:
    """Patches around random labelled pixels.

    They are drawn from a window of pairs that stay decoded. It slides over the dataset once an
    epoch, so each pair is decoded once an epoch however many there are.
    """

    in_order = True

    def __init__(self, frames: Frames, spec: PatchSpec) -> None:
        self._frames, self._spec = frames, spec
        count = len(frames.records)
        measured = frames.spread_indices(_MEASURED_FOR_PIXELS if spec.offsets else _MEASURED)
        draws, sizes = np.transpose(list(in_parallel(self._measure, measured, FEW)))
        self._length = math.ceil(round(count * draws.mean(), 6))
        room = max(int(_CACHE_BYTES / sizes.mean()), 4)
        # The cache's spare room keeps it from dropping a pair that the window still holds.
        self._window = count if count <= room else 3 * room // 4
        self._order = np.random.default_rng(0).permutation(count)
        self._pair = functools.lru_cache(room)(self._decode)

    def __len__(self) -> int:
        """One for each labelled pixel, or as many strips as would tile the pairs."""
        return self._length

    def __call__(self, index: int, rng: np.random.Generator) -> Example:
        """One example. A pair's lighting varies only in its right view."""
        place = index * len(self._order) // self._length + rng.integers(self._window)
        spec, pair = self._spec, self._pair(int(self._order[place % len(self._order)]))
        right = pair.rights[rng.choice(len(pair.odds), p=pair.odds)]
        y, x = pair.labelled_pixel(rng)
        flip = np.diag([1, -1 if spec.flip_rows and rng.random() < 0.5 else 1])
        own = _draw(rng, spec.both, _Warp(flip, 0, 1, 0))
        other, match = _draw(rng, spec.right_only, own), x - pair.disparity[y, x]
        left = _sample(pair.left, own, x, y, spec.size)
        if spec.offsets:
            positive, least, most = spec.offsets
            true = rng.uniform(-positive, positive)
            offsets = true, rng.choice((-1, 1)) * rng.uniform(least, most)
            rights = [_sample(right, other, match + offset, y, spec.size) for offset in offsets]
            return {"patches": np.stack([left, *rights])}

        # The right strip is moved, so that a pixel's place says nothing of its match.
        match += rng.uniform(-0.1, 0.1) * spec.size[1]
        strips = np.stack([left, _sample(right, other, match, y, spec.size)])
        return {"patches": strips} | _labels(pair.disparity, own, other, x, match, y, spec.size)

    def _measure(self, index: int) -> tuple[float, int]:
        """The examples that a pair gives in an epoch, and its size in memory."""
        pair, spec = self._decode(index), self._spec
        strips = pair.disparity.size / math.prod(spec.size)
        return pair.labelled_before[-1] if spec.offsets else strips, pair.num_bytes

    def _decode(self, index: int) -> _Pair:
        frame = self._frames[index]
        rows = slice(-self._spec.bottom_rows or None, None)
        views = [frame["image"], frame["right"], *frame.get("other_rights", ())]
        greys = [images.to_grey(view[rows]) for view in views]
        left, *rights = (_View(grey, *images.moments(grey.astype(np.float32))) for grey in greys)
        odds = frame.get("other_odds", np.zeros(0)).astype(float)
        disparity = frame["disparity"][rows]
        labelled_before = np.r_[0, np.isfinite(disparity).sum(1).cumsum()]
        if not labelled_before[-1]:
            shot = next(
                segment.shot
                for segment in reversed(self._frames.segments)
                if segment.start <= index
            )
            raise UserError(f"The pair {shot} has no pixel of known disparity.")
        return _Pair(left, rights, np.r_[1 - odds.sum(), odds], disparity, labelled_before)


def blank_patches(spec: PatchSpec) -> Example:
    """An example from a black pair, made as real ones are."""
    black = np.zeros((*spec.size, 3), np.uint8)
    frame = {"image": black, "right": black, "disparity": np.zeros(spec.size, np.float32)}
    return Patches(Frames.of([frame]), spec)(0, np.random.default_rng(0))


def _draw(rng: np.random.Generator, limits: Distortion, before: _Warp) -> _Warp:
    angle, shear, bias, shift = rng.uniform(-1, 1, 4) * (
        np.radians(limits.rotation), limits.shear, limits.brightness, limits.vertical_shift
    )  # fmt: skip
    scale, horizontal = rng.uniform((limits.scale, limits.horizontal_scale), 1)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    change = np.array([[1, shear], [0, 1]]) @ rotation @ np.diag([scale * horizontal, scale])
    gain = rng.uniform(1 / limits.contrast, limits.contrast)
    matrix = before.image_from_patch @ np.linalg.inv(change)
    return _Warp(matrix, before.shift + shift, before.gain * gain, before.bias + bias)


def _affine(warp: _Warp, x: float, y: float, size: Size) -> Float[np.ndarray, "2 3"]:
    """From a patch's pixels to the image's, with its middle pixel at (x, y)."""
    origin = (x, y + warp.shift) - warp.image_from_patch @ (size[1] // 2, size[0] // 2)
    return np.column_stack([warp.image_from_patch, origin])


def _sample(view: _View, warp: _Warp, x: float, y: float, size: Size) -> Map:
    """Standardises only the part of the image that the patch can touch."""
    matrix, (height, width) = _affine(warp, x, y, size), view.grey.shape
    (a, b, _), (c, d, _) = (abs(matrix) * (size[1] / 2, size[0] / 2, 0)).tolist()
    left, right = _span(x, a + b, width)
    top, bottom = _span(y + warp.shift, c + d, height)
    part = (view.grey[top:bottom, left:right].astype(np.float32) - view.mean) / view.deviation
    matrix[:, 2] -= left, top
    patch = cv2.warpAffine(part, matrix, size[::-1], flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)
    return (warp.gain * patch + warp.bias).astype(np.float32)


def _span(centre: float, reach: float, length: int) -> tuple[int, int]:
    """With a margin for the cubic kernel. It is never empty."""
    start = min(max(int(centre - reach) - 3, 0), length - 1)
    return start, max(int(centre + reach) + 4, start + 1)


def _labels(
    disparity: Map, own: _Warp, other: _Warp, x: float, match: float, y: float, size: Size
) -> Example:
    """For each pixel of the left strip, the column of the right strip that shows it."""
    to_left = _affine(own, x, y, size)
    from_right = cv2.invertAffineTransform(_affine(other, match, y, size))
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    true = cv2.warpAffine(disparity, to_left, size[::-1], flags=flags, borderValue=np.nan)
    rows, columns = np.indices(size)
    image_x, image_y = (a * columns + b * rows + c for a, b, c in to_left)
    column, row = (a * (image_x - true) + b * image_y + c for a, b, c in from_right)
    known = (column >= 0) & (column <= size[1] - 1) & (np.abs(row - rows) <= 1.5)
    return {"column": np.where(known, column, 0).astype(np.float32), "known": known}
