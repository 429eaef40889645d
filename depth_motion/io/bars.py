"""Black bars around a picture: letterboxes and pillarboxes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float, Shaped

from depth_motion.io.images import Rgb

Picture = Shaped[np.ndarray, "h w *c"]
_BLACK = 24  # Compression, and limited range that is taken for full, lift black this far.


class Bars(NamedTuple):
    """Their thickness in pixels."""

    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0

    @property
    def corner(self) -> Float[np.ndarray, "4"]:
        """What they add to the intrinsics of the picture between them."""
        return np.array([0, 0, self.left, self.top], np.float32)

    def crop[A: (Array, np.ndarray)](self, picture: A) -> A:
        """What lies between them."""
        height, width = picture.shape[:2]
        return picture[self.top : height - self.bottom, self.left : width - self.right]

    def restore(self, inner: Picture, repeat_edges: bool = False) -> Picture:
        """The inverse of `crop`, with zeros in the bars unless the edges are repeated."""
        if not any(self):
            return inner
        pads = [self[:2], self[2:], *[(0, 0)] * (inner.ndim - 2)]
        return np.pad(inner, pads, "edge") if repeat_edges else np.pad(inner, pads)


def may_have_bars(image: Rgb) -> bool:
    """A glance that rules out nearly every ordinary picture."""
    return bool(min(image[[0, -1]].max(), image[:, [0, -1]].max()) <= _BLACK)


def find_bars(images: Iterable[Rgb]) -> Bars:
    """The bars that all these frames of one size share.

    A dark scene has none: bars are equally thick, and a picture runs along most of their edges.
    """
    brightest = None
    for image in images:
        if not may_have_bars(image) or (
            brightest is not None and image.shape[:2] != brightest.shape
        ):
            return Bars()
        brightest = image.max(-1) if brightest is None else np.maximum(brightest, image.max(-1))
    if brightest is None:
        return Bars()
    lit = brightest > _BLACK
    return Bars(*_along_rows(lit[:, lit.any(0)]), *_along_rows(lit[lit.any(1)].T))


def _along_rows(lit: Shaped[np.ndarray, "h w"]) -> tuple[int, int]:
    (rows,), height = lit.any(1).nonzero(), len(lit)
    if len(rows) < max(height / 4, 8):
        return 0, 0
    before, after = int(rows[0]), height - 1 - int(rows[-1])
    is_even = min(before, after) >= max(height / 100, 2) and abs(before - after) <= 2 + height / 50
    is_straight = max(lit[rows[0] + 2].mean(), lit[rows[-1] - 2].mean()) > 0.6
    return (before, after) if is_even and is_straight else (0, 0)
