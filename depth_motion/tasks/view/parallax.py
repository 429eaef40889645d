"""The horizontal-parallax baselines."""

import cv2
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from depth_motion.ops.holes import row_neighbours
from depth_motion.ops.sampling import sample_rows
from depth_motion.ops.windows import filter_same, gaussian
from depth_motion.rendering import dibr

Views = UInt8[np.ndarray, "n h w 3"]
_BLUR = gaussian(sigma=2.0, radius=6)


def shift(image: UInt8[np.ndarray, "*n h w 3"], by_row: Int[np.ndarray, " h"]) -> np.ndarray:
    """Reads each row at x + its shift. Edges repeat."""
    height, width = image.shape[-3:-1]
    columns = (np.arange(width) + by_row[:, None]).clip(0, width - 1)
    return image[..., np.arange(height)[:, None], columns, :]


def fit_shifts(lefts: Views, rights: Views) -> tuple[int, Int[np.ndarray, " h"]]:
    """The one shift with the least absolute error, and the best for each row."""
    _, height, width, _ = lefts.shape
    candidates, pad = np.arange(-width // 24, width // 8), width // 8 + 1
    errors = np.zeros((len(candidates), height), np.int64)
    for left, right in zip(lefts, rights, strict=True):
        padded = np.pad(left, ((0, 0), (pad, pad), (0, 0)), mode="edge")
        for index, start in enumerate(pad + candidates):
            difference = cv2.absdiff(padded[:, start : start + width], right).reshape(height, -1)
            sums = cv2.reduce(difference, 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S)
            errors[index] += sums[:, 0].astype(np.int64)
    return int(candidates[errors.sum(1).argmin()]), candidates[errors.argmin(0)]


def smoothed(image: dibr.Rgb, disparity: Float[Array, "h w"]) -> dibr.Rgb:
    """Samples through a blurred disparity map, except at the edges that the blur has smeared."""
    ends = row_neighbours(*dibr.splat(disparity))
    blurred = filter_same((ends[0] + ends[1]) / 2, _BLUR, (0, 1))
    sharp = jnp.minimum(*ends)
    chosen = jnp.where(jnp.abs(blurred - sharp) > 1, sharp, blurred)
    return sample_rows(image, jnp.arange(image.shape[1]) + chosen)
