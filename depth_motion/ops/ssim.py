"""Structural similarity (Wang et al. 2004) in 3x3 windows."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Maps = Float[Array, "n h w *c"]
Windows = Float[Array, "n h-2 w-2 *c"]


@jax.custom_vjp
def window_mean(x: Maps) -> Windows:
    """The average of every 3x3 window that lies inside the map."""
    x = x[:, :-2] + x[:, 1:-1] + x[:, 2:]
    return (x[:, :, :-2] + x[:, :, 1:-1] + x[:, :, 2:]) / 9


def _window_mean_backward(_: None, grad: Windows) -> tuple[Maps]:
    # The same filter again. Autodiff would pad six slices, each in a pass of its own.
    return (window_mean(jnp.pad(grad, [(0, 0), (2, 2), (2, 2)] + [(0, 0)] * (grad.ndim - 3))),)


window_mean.defvjp(lambda x: (window_mean(x), None), _window_mean_backward)


def ssim(
    a: Maps,
    b: Maps,
    luminance_constant: float | None = 0.01**2,
    contrast_constant: float = 0.03**2,
    mean: Callable[[Maps], Windows] = window_mean,
) -> Windows:
    """SSIM under the local average `mean`. With no luminance constant, that factor is left out."""
    mean_a, mean_b = mean(a), mean(b)
    # 2 cov(a, b) = var(a) + var(b) - var(a - b). The last is small where the images agree, so
    # this form loses less to cancellation, and the two variances need only one average.
    variances = mean(a * a + b * b) - mean_a**2 - mean_b**2
    mean_difference = jnp.square(mean_a - mean_b)
    difference_variance = mean(jnp.square(a - b)) - mean_difference
    similarity = 1 - difference_variance / (jnp.maximum(variances, 0) + contrast_constant)
    if luminance_constant is None:
        return similarity
    return similarity * (1 - mean_difference / (mean_a**2 + mean_b**2 + luminance_constant))
