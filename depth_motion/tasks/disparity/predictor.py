"""Disparity of a rectified pair of any size."""

import threading
from typing import Any

import numpy as np

from depth_motion.data.pipeline import Example
from depth_motion.errors import UserError
from depth_motion.tasks.contract import Program
from depth_motion.tasks.disparity.search_range import estimate_range
from depth_motion.tasks.predictor import Picture, Predictor, read_together
from depth_motion.tasks.processing import Raster, padded, to_grey

MAX_PIXELS = 25_000_000
_EXPORTED_RANGE = 128
_MATCHING = threading.Lock()  # A pair's cost volumes can take gibibytes.


class DisparityPredictor(Predictor):
    gives = "disparity from a stereo pair"

    def disparity(
        self, left: Picture, right: Picture, check: bool = True, name: str = ""
    ) -> Example:
        """The left view's "disparity" in pixels, and where it is "valid" rather than filled in.

        With `check`, a pair that is swapped, unrectified or beyond the range is refused by `name`.
        """
        name = name or ("the two images" if isinstance(left, np.ndarray) else f"{left} and {right}")
        views = [to_grey(view) for view in read_together(left, right)]
        count, shift = _search_range(views, self.config.stereo.disparities, name, check)
        return self._match(views, count, shift)

    def apply(self, *arguments: Any, **inputs: Any) -> Example:
        """Refused."""
        raise UserError("A matcher picks the least cost, which has no gradient. Call `disparity`.")

    def program(self) -> Program:
        """`disparity` for export, where the pair is traced and so cannot be looked at."""
        count = self.config.stereo.disparities or _EXPORTED_RANGE
        return Program(lambda *pair: self._match([*map(to_grey, pair)], count), ("left", "right"))

    def _match(self, views: list[Raster], count: int, shift: int = 0) -> Example:
        """Matchers search from 0 up, so the left view is first moved right by `shift`."""
        height, width = views[0].shape
        if shift:
            ends = (shift, 0), (0, shift)
            views = [np.pad(x, ((0, 0), own), "edge") for x, own in zip(views, ends, strict=True)]
        (left, filled), (right, _) = map(padded, views)
        example = {"left": left, "right": right, "filled": np.asarray(filled)}
        with _MATCHING:
            result = self.run_one(example | {"disparities": np.arange(min(count, left.shape[1]))})
        result = {key: value[:height, shift : shift + width] for key, value in result.items()}
        disparity = result["disparity"] - np.float32(shift)
        column = np.arange(width) - disparity
        return {"disparity": disparity, "valid": result["valid"] & (column > -1) & (column < width)}


def _search_range(views: list[Raster], count: int, name: str, check: bool) -> tuple[int, int]:
    """How many disparities, and how many of them below zero. A `count` of 0 follows the pair."""
    (height, width), (other_height, other_width) = (view.shape for view in views)
    if (height, width) != (other_height, other_width):
        raise UserError(
            f"Cannot match {name}: they differ in size, {width}x{height} against "
            f"{other_width}x{other_height}."
        )
    if height * width > MAX_PIXELS:
        raise UserError(f"Cannot match {name}: the limit is {MAX_PIXELS // 10**6} megapixels.")
    if count and not check:
        return count, 0
    found = estimate_range(*views)
    if check and found.fault:
        raise UserError(f"Cannot match {name}: {found.fault}.")
    if check and 0 < count <= found.largest:
        raise UserError(
            f"Cannot match {name}: disparities reach at least {found.largest:.0f}, but "
            f"config.stereo.disparities is {count}. Set it to 0 to follow the pair."
        )
    shift = found.below_zero
    return count + -(-shift // 16) * 16 if count else found.disparities, shift
