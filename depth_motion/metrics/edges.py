"""An edge metric for dense depth: SSIM, with the structure measured on gradients."""

import cv2
import jax
import numpy as np
from jaxtyping import Bool

from depth_motion.io.images import Map
from depth_motion.ops import ssim
from depth_motion.ops.ssim import Maps

_MARGIN = ssim.GAUSSIAN_RADIUS


def edge_scores(
    predicted: Map, true: Map, known: Bool[np.ndarray, "h w"], cap: float
) -> dict[str, float]:
    """Over the windows with no unknown pixel, and over their tenth with the strongest edges."""
    side = 2 * _MARGIN + 3  # The gradient reaches one pixel further.
    eroded = cv2.erode(known.astype(np.uint8), np.ones((side, side), np.uint8), borderValue=(0,))
    inner = (slice(_MARGIN, -_MARGIN),) * 2
    if not (whole := eroded[inner] > 0).any():
        return {}
    maps = [np.where(known, depth / cap, 0).astype(np.float32) for depth in (predicted, true)]
    gradients = [np.hypot(*(cv2.Sobel(x, -1, i, 1 - i) / 8 for i in (0, 1))) for x in maps]
    similarity = np.asarray(_similarity(*(x[None] for x in (*maps, *gradients))))[0][whole]
    strength = gradients[1][inner][whole]
    return {
        "edge_similarity": float(similarity.mean()),
        "strong_edge_similarity": float(similarity[strength >= np.quantile(strength, 0.9)].mean()),
    }


@jax.jit
def _similarity(predicted: Maps, true: Maps, gradient: Maps, true_gradient: Maps) -> Maps:
    level = ssim.luminance(ssim.gaussian_mean(predicted), ssim.gaussian_mean(true))
    return level * ssim.ssim(gradient, true_gradient, None, mean=ssim.gaussian_mean)
