"""Getting a stereo pair ready for a matcher."""

import numpy as np

from depth_motion.data.pipeline import Example
from depth_motion.errors import UserError
from depth_motion.inference.padding import padded
from depth_motion.io import images
from depth_motion.stereo.survey import survey

MAX_PIXELS = 25_000_000


def prepare(
    left: images.Rgb, right: images.Rgb, disparities: int, name: str, check: bool = True
) -> tuple[Example, int]:
    """Grey, padded views with their range. With `disparities` of 0, the range follows the pair.

    Matchers search from 0 up, so the left view is first moved right by the number returned.
    """
    (height, width), (other_height, other_width) = left.shape[:2], right.shape[:2]
    if left.shape != right.shape:
        raise UserError(
            f"Cannot match {name}: they differ in size, {width}x{height} against "
            f"{other_width}x{other_height}."
        )
    if height * width > MAX_PIXELS:
        raise UserError(f"Cannot match {name}: the limit is {MAX_PIXELS // 10**6} megapixels.")
    views = [images.to_grey(view) for view in (left, right)]
    shift = 0
    if check or not disparities:
        found = survey(*views)
        if check and found.fault:
            raise UserError(f"Cannot match {name}: {found.fault}.")
        if check and 0 < disparities <= found.largest:
            raise UserError(
                f"Cannot match {name}: disparities reach at least {found.largest:.0f}, but "
                f"config.stereo.disparities is {disparities}. Set it to 0 to follow the pair."
            )
        shift = found.below_zero
        disparities = disparities + -(-shift // 16) * 16 if disparities else found.disparities
    if shift:
        ends = (shift, 0), (0, shift)
        views = [np.pad(view, ((0, 0), own), "edge") for view, own in zip(views, ends, strict=True)]
    (left, filled), (right, _) = map(padded, views)
    searched = np.arange(min(disparities, left.shape[1]))
    return {
        "left": left,
        "right": right,
        "filled": np.asarray(filled),
        "disparities": searched,
    }, shift


def restore(result: Example, size: tuple[int, ...], shift: int) -> Example:
    """A matcher's result for the pair as it was given."""
    result = {key: value[: size[0], shift : shift + size[1]] for key, value in result.items()}
    disparity = result["disparity"] - np.float32(shift)
    matches = np.arange(size[1]) - disparity
    return {"disparity": disparity, "valid": result["valid"] & (matches > -1) & (matches < size[1])}
