"""Losses against true depth. Unknown pixels count for nothing, whatever they hold."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Scalar, ScalarLike

from depth_motion.ops import safe

Maps = Float[Array, "n h w"]
Known = Bool[Array, "n h w"]


def known_mean(values: Maps, known: Known) -> Float[Array, " n"]:
    """Each image's mean over its known pixels; 0 if it has none."""
    return jnp.where(known, values, 0).sum((1, 2)) / jnp.maximum(known.sum((1, 2)), 1)


def l1(error: Maps, known: Known) -> Scalar:
    """The mean absolute error."""
    return known_mean(safe.absolute(error), known).mean()


def reverse_huber(error: Maps, known: Known, threshold: ScalarLike) -> Scalar:
    """Absolute up to `threshold`, and quadratic beyond."""
    size, threshold = safe.absolute(error), jnp.maximum(threshold, 1e-6)
    quadratic = (error**2 + threshold**2) / (2 * threshold)
    return known_mean(jnp.where(size <= threshold, size, quadratic), known).mean()


def gradient_matching(error: Maps, known: Known, strides: tuple[int, ...] = (2, 8)) -> Scalar:
    """How much the error changes between pixels, which is least where edges are right."""
    total = jnp.zeros(())
    for stride in strides:
        coarse, valid = error[:, ::stride, ::stride], known[:, ::stride, ::stride]
        total += l1(coarse[:, 1:] - coarse[:, :-1], valid[:, 1:] & valid[:, :-1])
        total += l1(coarse[..., 1:] - coarse[..., :-1], valid[..., 1:] & valid[..., :-1])
    return total / len(strides)
