"""How close a synthesised view is to the true one, and how sharp."""

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Scalar, UInt8

from depth_motion.io.images import Rgb
from depth_motion.ops.ssim import gaussian_mean, ssim


def view_errors(predicted: Rgb, true: Rgb, source: Rgb) -> dict[str, float]:
    """On 0-255. Sharpness is the mean change between neighbours in a row, over the source's."""
    difference = cv2.absdiff(predicted, true).astype(np.float32)
    scores = {
        "mae": difference.mean(),
        "psnr": 10 * np.log10(255**2 / max(float(np.square(difference).mean()), 1e-6)),
        "ssim": _mean_ssim(predicted, true),
        "sharpness": _detail(predicted) / max(_detail(source), 1e-6),
    }
    return {name: float(score) for name, score in scores.items()}


@jax.jit
def _mean_ssim(a: UInt8[Array, "h w 3"], b: UInt8[Array, "h w 3"]) -> Scalar:
    a, b = (jnp.moveaxis(x, -1, 0) / 255 for x in (a, b))  # Planes vectorise; channels do not.
    return ssim(a, b, mean=gaussian_mean).mean()


def _detail(image: Rgb) -> float:
    return float(cv2.absdiff(image[:, 1:], image[:, :-1]).mean())
