"""Structural similarity (Wang et al. 2004) in 3x3 or Gaussian windows."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from depth_motion.ops.windows import filter_valid, gaussian

Maps = Float[Array, "n h w *c"]
Windows = Float[Array, "n h-2 w-2 *c"]
Moments = Float[Array, "*windows"]

GAUSSIAN_RADIUS = 5
GAUSSIAN = gaussian(1.5, GAUSSIAN_RADIUS)
_LUMINANCE, _CONTRAST = 0.01**2, 0.03**2  # For values in 0-1.


@jax.custom_vjp
def window_mean(x: Maps) -> Windows:
    """The average of every 3x3 window that lies inside the map."""
    x = x[:, :-2] + x[:, 1:-1] + x[:, 2:]
    return (x[:, :, :-2] + x[:, :, 1:-1] + x[:, :, 2:]) / 9


def _window_mean_backward(_: None, grad: Windows) -> tuple[Maps]:
    # The same filter again. Autodiff would pad six slices, each in a pass of its own.
    return (window_mean(jnp.pad(grad, [(0, 0), (2, 2), (2, 2)] + [(0, 0)] * (grad.ndim - 3))),)


window_mean.defvjp(lambda x: (window_mean(x), None), _window_mean_backward)


def gaussian_mean(x: Maps) -> Float[Array, "n h-10 w-10 *c"]:
    """The average under the published 11x11 window, wherever that lies inside the map."""
    return filter_valid(x, GAUSSIAN, (1, 2))


def ssim(
    a: Maps,
    b: Maps,
    luminance_constant: float | None = _LUMINANCE,
    contrast_constant: float = _CONTRAST,
    mean: Callable[[Maps], Windows] = window_mean,
) -> Windows:
    """SSIM under the local average `mean`. With no luminance constant, that factor is left out."""
    mean_a, mean_b = mean(a), mean(b)
    # 2 cov(a, b) = var(a) + var(b) - var(a - b). The last is small where the images agree, so
    # this form loses less to cancellation, and the two variances need only one average.
    variances = mean(a * a + b * b) - mean_a**2 - mean_b**2
    difference_variance = mean(jnp.square(a - b)) - jnp.square(mean_a - mean_b)
    similarity = structure(variances, difference_variance, contrast_constant)
    if luminance_constant is None:
        return similarity
    return similarity * luminance(mean_a, mean_b, luminance_constant)


def luminance(mean_a: Moments, mean_b: Moments, constant: float = _LUMINANCE) -> Moments:
    """SSIM's first factor."""
    return 1 - jnp.square(mean_a - mean_b) / (mean_a**2 + mean_b**2 + constant)


def structure(
    variances: Moments, difference_variance: Moments, constant: float = _CONTRAST
) -> Moments:
    """SSIM's second factor, from var(a) + var(b) and var(a - b)."""
    return 1 - difference_variance / (jnp.maximum(variances, 0) + constant)
