"""The depth metrics of Eigen et al. 2014."""

import numpy as np
from jaxtyping import Float

Depths = Float[np.ndarray, " pixels"]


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
