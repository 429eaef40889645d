"""Placing a picture in a network's input, with pixels of the shape that the network learned on."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from depth_motion.data.sources import Lens
from depth_motion.geometry import cameras
from depth_motion.io.bars import Bars
from depth_motion.ops.resize import Size
from depth_motion.tasks.processing import Raster, resize_image, resize_map

_SAME_SHAPE = 1.1  # Stretching by less than this does less harm than padding.
_UNKNOWN_SHAPE = 1.4  # Training stretches by up to this, and early workdirs do not say if they did.
_SAME_SIZE = 0.03  # KITTI's sizes differ by this from day to day.


class Framing(NamedTuple):
    """A picture, less its bars, is resized to `inner` and lies within the input's `margins`."""

    picture: Size  # Between its bars.
    bars: Bars
    inner: Size
    margins: Bars
    trained: Lens | None  # The training camera that is most like this one.

    @classmethod
    def of(cls, size: Size, bars: Bars, network: Size, lenses: Sequence[Lens]) -> "Framing":
        """For a picture of that size, and a network that trained on those cameras."""
        picture = (size[0] - bars.top - bars.bottom, size[1] - bars.left - bars.right)

        def wider_than(other: Size) -> float:
            return picture[1] * other[0] / (picture[0] * other[1])

        def distance(lens: Lens) -> tuple[float, int]:
            return round(abs(math.log(wider_than(lens.size))), 1), abs(lens.size[1] - picture[1])

        trained = min(lenses, key=distance, default=None)
        ratio = wider_than(trained.size if trained else network)
        if max(ratio, 1 / ratio) < (_SAME_SHAPE if trained else _UNKNOWN_SHAPE):
            ratio = 1
        height, width = round(network[0] / max(ratio, 1)), round(network[1] * min(ratio, 1))
        inner = max(height, 1), max(width, 1)
        rows, columns = network[0] - inner[0], network[1] - inner[1]
        margins = Bars(rows // 2, rows - rows // 2, columns // 2, columns - columns // 2)
        return cls(picture, bars, inner, margins, trained)

    @property
    def network(self) -> Size:
        return self.inner[0] + sum(self.margins[:2]), self.inner[1] + sum(self.margins[2:])

    def place(self, image: Raster) -> Raster:
        """The network's input. Black margins disturb it less than a mirrored scene."""
        inner = resize_image(self.bars.crop(image), self.inner)
        pads = (self.margins[:2], self.margins[2:], (0, 0))
        return inner.__array_namespace__().pad(inner, pads) if any(self.margins) else inner

    def unpad(self, output: Raster) -> Raster:
        """The part of a network's map, of any size, that shows the picture."""
        if not any(self.margins):
            return output
        return self.margins.crop(resize_map(output, self.network))

    def enlarge(self, output: Raster) -> Raster:
        """That part at the picture's size. The bars repeat their neighbours."""
        return self.bars.restore(resize_map(self.unpad(output), self.picture), True)

    def guess(self) -> Float[np.ndarray, "4"]:
        """The intrinsics that learning starts from, in the picture's pixels."""
        return cameras.guess_intrinsics(self.picture) + self.bars.corner

    def to_network(self, intrinsics: Any) -> Any:
        """From the picture's pixels to those of the network's input."""
        inside = cameras.resize_intrinsics(intrinsics - self.bars.corner, self.picture, self.inner)
        return inside + self.margins.corner

    def to_picture(self, intrinsics: Any) -> Any:
        """The inverse of `to_network`."""
        inside = intrinsics - self.margins.corner
        return cameras.resize_intrinsics(inside, self.inner, self.picture) + self.bars.corner

    def metres_per_unit(self, focal: Any = None) -> Any:
        """What corrects a model of metres for this camera, or None if that cannot be known.

        A longer lens makes things look nearer. With none given, only a picture of the training
        camera's own size is taken to be from that camera.
        """
        if not self.trained:
            return None if any(self.margins) else 1.0
        if focal is not None and self.trained.focal:
            seen = focal * self.inner[1] / self.picture[1]
            return seen / (self.trained.focal * self.network[1] / self.trained.size[1])
        is_same = np.abs(np.divide(self.picture, self.trained.size) - 1).max() < _SAME_SIZE
        return 1.0 if is_same else None
