"""The depth metrics of Eigen et al. 2014, and for dense depth an SSIM of its gradients."""

import cv2
import jax
import numpy as np
from jaxtyping import Bool, Float

from depth_motion.io.images import Map
from depth_motion.ops import ssim
from depth_motion.ops.ssim import Maps

Depths = Float[np.ndarray, " pixels"]
_MARGIN = ssim.GAUSSIAN_RADIUS


def median_scale(predicted: Depths, true: Depths) -> float:
    """The factor that gives the prediction the truth's median."""
    return float(np.median(true) / np.median(predicted))


def depth_errors(predicted: Depths, true: Depths) -> dict[str, float]:
    """Errors over pixels whose truth is known."""
    difference = predicted.astype(np.float64) - true
    log_ratio = np.log(predicted.astype(np.float64) / true)
    scores = {
        "abs_rel": np.mean(np.abs(difference) / true),
        "sq_rel": np.mean(difference**2 / true),
        "rmse": np.sqrt(np.mean(difference**2)),
        "rmse_log": np.sqrt(np.mean(log_ratio**2)),
        "log10": np.mean(np.abs(log_ratio)) / np.log(10),
        **{f"delta{k}": np.mean(np.abs(log_ratio) < k * np.log(1.25)) for k in (1, 2, 3)},
    }
    return {name: float(score) for name, score in scores.items()}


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


def boundary_f1(predicted: Map, true: Map, known: Bool[np.ndarray, "h w"]) -> float:
    """How well the steps between neighbouring pixels agree, at any scale (Bochkovskii et al. 2025).

    A step is a ratio of depths over 1.05 to 1.25. The larger thresholds count for more.
    """
    pairs: list = [(np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])]
    steps = [
        np.concatenate(
            [(x[a] / x[b])[known[a] & known[b]] for pair in pairs for a, b in (pair, pair[::-1])]
        )
        for x in (predicted, np.where(known, true, 1))
    ]
    thresholds = np.linspace(1.05, 1.25, 10)
    own, wanted = (x > thresholds[:, None] for x in steps)
    scores = 2 * (own & wanted).sum(1) / np.maximum(own.sum(1) + wanted.sum(1), 1)
    return float(np.average(scores, weights=thresholds))
