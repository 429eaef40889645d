"""Priors on the object-motion field: few things move, and each moves as one."""

import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float, Scalar

from depth_motion.errors import choose
from depth_motion.ops import safe

Field = Float[Array, "n h w 3"]


def normalise(residual: Field, total: Field) -> Field:
    """Object motion relative to the whole translation, so that the scene's scale drops out."""
    mean_square = safe.squared_norm(total).mean((1, 2))
    return residual / jnp.sqrt(mean_square + 1e-12)[:, None, None, None]


def group_smoothness(field: Field, wrap_around: bool = False) -> Scalar:
    """Total variation, which favours patches of constant motion.

    Without a sparsity term, `wrap_around` ties opposite borders so that no edge moves for free.
    """
    if wrap_around:
        field = jnp.pad(field, ((0, 0), (1, 0), (1, 0), (0, 0)), mode="wrap")
    down = field[:, 1:, 1:] - field[:, :-1, 1:]
    across = field[:, 1:, 1:] - field[:, 1:, :-1]
    return jnp.mean(jnp.sqrt(down**2 + across**2 + safe.EPSILON))


def sqrt_sparsity(field: Field) -> Scalar:
    """The L1/2 penalty: like L1 for small motion, but growing only as a root above the mean."""
    size = safe.absolute(field)
    mean = stop_gradient(size.mean((1, 2), keepdims=True))
    return jnp.mean(2 * mean * jnp.sqrt(1 + size / (mean + safe.EPSILON)))


def l1_sparsity(field: Field) -> Scalar:
    """The paper's ablation of `sqrt_sparsity`."""
    return jnp.mean(safe.absolute(field))


def sparsity(field: Field, kind: str) -> Scalar:
    """The penalty that `config.loss.sparsity` names."""
    return choose({"sqrt": sqrt_sparsity, "l1": l1_sparsity}, kind, "loss.sparsity")(field)
