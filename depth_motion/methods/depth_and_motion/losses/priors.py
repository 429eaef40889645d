"""Priors on depth, of any scale, and on object motion: few things move, and each moves as one."""

import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Bool, Float, Scalar

from depth_motion.errors import choose
from depth_motion.ops import safe

Depth = Float[Array, "n h w"]
Field = Float[Array, "n h w 3"]


def smoothness(depth: Depth, image: Float[Array, "n h w 3"]) -> Scalar:
    """Steps in mean-normalised inverse depth, cheaper at edges (Li et al. 2020, equation 5)."""
    inverse = 1 / depth
    inverse /= inverse.mean((1, 2), keepdims=True)

    def along(axis: int) -> Scalar:
        edge = safe.channel_sum(jnp.abs(jnp.diff(image, axis=axis))) / 3
        return jnp.mean(safe.absolute(jnp.diff(inverse, axis=axis)) * jnp.exp(-edge))

    return along(1) + along(2)


def inverse_variance(depth: Depth) -> Scalar:
    """Grows as depth becomes constant."""
    return 1 / (jnp.mean(jnp.square(depth / depth.mean() - 1)) + 1e-12)


def below_ground(inverse_depth: Depth, ground_inverse_depth: Depth) -> Scalar:
    """How far points lie under the road, where a car that keeps pace would otherwise be put."""
    tolerance = 0.03
    log_ratio = jnp.log(jnp.maximum(ground_inverse_depth, 1e-6) / inverse_depth)
    return jnp.mean(jnp.maximum(log_ratio - tolerance, 0))


def on_ground(inverse_depth: Depth, ground_inverse_depth: Depth, weight: Depth) -> Scalar:
    """A road too smooth for flow lies in the plane. What stands far above it is hardly pulled."""
    error = safe.absolute(jnp.log(inverse_depth / jnp.maximum(ground_inverse_depth, 1e-6)))
    return jnp.mean(weight * 0.2 * jnp.log1p(error / 0.2))


def far(inverse_depth: Depth, sky: Bool[Array, "n h w"]) -> Scalar:
    """How much nearer than 20 units the sky is."""
    return jnp.mean(sky * jnp.maximum(jnp.log(20 * inverse_depth), 0))


def upright(inverse_depth: Depth, moving: Depth) -> Scalar:
    """Moving things stand up: each of their pixels takes the depth of the one below it.

    Video cannot tell the depth of something that keeps pace, but the road that it stands on can.
    """
    log_inverse = jnp.log(inverse_depth)
    step = log_inverse[:, :-1] - stop_gradient(log_inverse[:, 1:])
    return jnp.mean(stop_gradient(moving[:, :-1]) * safe.absolute(step))


def normalise(residual: Field, total: Field) -> Field:
    """Object motion relative to the whole translation, so that the scene's scale drops out."""
    mean_square = safe.squared_norm(total).mean((1, 2))
    return residual / jnp.sqrt(mean_square + 1e-12)[:, None, None, None]


def group_smoothness(field: Field, wrap_around: bool = False) -> Scalar:
    """Total variation, which favours patches of constant motion (Li et al. 2020, equation 2).

    Without a sparsity term, `wrap_around` ties opposite borders so that no edge moves for free.
    """
    if wrap_around:
        field = jnp.pad(field, ((0, 0), (1, 0), (1, 0), (0, 0)), mode="wrap")
    down = field[:, 1:, 1:] - field[:, :-1, 1:]
    across = field[:, 1:, 1:] - field[:, 1:, :-1]
    return jnp.mean(jnp.sqrt(down**2 + across**2 + safe.EPSILON))


def sqrt_sparsity(field: Field) -> Scalar:
    """The L1/2 penalty of equation 3: like L1 for small motion, and a root above the mean."""
    size = safe.absolute(field)
    mean = stop_gradient(size.mean((1, 2), keepdims=True))
    return jnp.mean(2 * mean * jnp.sqrt(1 + size / (mean + safe.EPSILON)))


def l1_sparsity(field: Field) -> Scalar:
    """The paper's ablation of `sqrt_sparsity`."""
    return jnp.mean(safe.absolute(field))


def sparsity(field: Field, kind: str) -> Scalar:
    """The penalty that `config.loss.sparsity` names."""
    return choose({"sqrt": sqrt_sparsity, "l1": l1_sparsity}, kind, "loss.sparsity")(field)
