"""Losses that teach features to match."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Scalar

Scores = Float[Array, " n"]


def hinge(positive: Scores, negative: Scores, margin: float) -> Scalar:
    """Zero where the true match is more similar than the false one by `margin`."""
    return jnp.maximum(margin + negative - positive, 0).mean()


def cross_entropy(positive: Scores, negative: Scores) -> Scalar:
    """Of the logits of true and false matches."""
    both = (optax.sigmoid_binary_cross_entropy(x, y) for x, y in ((positive, 1), (negative, 0)))
    return sum(both, jnp.zeros(())).mean() / 2


def row_softmax(
    logits: Float[Array, "n h w candidates"],
    column: Float[Array, "n h w"],
    known: Bool[Array, "n h w"],
) -> Scalar:
    """Cross-entropy over a whole row of candidates, with the label shared by the nearest two."""
    label = jnp.maximum(1 - jnp.abs(jnp.arange(logits.shape[-1]) - column[..., None]), 0)
    error = jax.nn.logsumexp(logits, -1) - (label * logits).sum(-1)
    return (jnp.where(known, error, 0).sum((1, 2)) / jnp.maximum(known.sum((1, 2)), 1)).mean()
