"""The error rates of the KITTI and Middlebury stereo benchmarks."""

import numpy as np
from jaxtyping import Float

Disparities = Float[np.ndarray, " pixels"]


def disparity_errors(predicted: Disparities, true: Disparities) -> dict[str, float]:
    """Percentages of wrong pixels, among them any that is NaN, and the others' mean error."""
    error = np.nan_to_num(np.abs(predicted - true), nan=np.inf, posinf=np.inf)
    scores = {f"over_{limit}px": 100 * np.mean(error > limit) for limit in (1, 2, 3)}
    scores["d1"] = 100 * np.mean((error > 3) & (error > 0.05 * true))
    finite = np.isfinite(error)
    scores["mean_px"] = error[finite].sum() / max(finite.sum(), 1)
    return {name: float(score) for name, score in scores.items()}
