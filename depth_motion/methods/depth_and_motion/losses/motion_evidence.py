"""Tests which parts of a frame must be moving, and turns the answer into a loss.

By gradient descent alone, a motion field either stays at zero or soaks up errors of depth. So
each cell of the image gets two explanations: it is static, at any of several depths above the
ground; or it travels with the camera, at any of several sideways speeds. Only where the second
is clearly better does the network learn that something moves.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar

from depth_motion.methods.depth_and_motion.losses import reprojection
from depth_motion.ops.resize import average_pool

Cells = Float[Array, "n rows columns"]

SIDEWAYS_SPEEDS = (-0.5, -0.25, 0.0, 0.25, 0.5)  # As shares of the camera's speed.
# Real roads dip, so a static point may have this share of the plane's parallax.
_GROUND_SLACK = 0.6


class Evidence(NamedTuple):
    """What the frames say about each cell."""

    strength: Cells  # From -1, surely static, to 1, surely moving.
    sideways: Cells  # The best of SIDEWAYS_SPEEDS.


def compare_hypotheses(
    views: reprojection.Views,
    inverse_depth: Float[Array, "n h w"],
    ground_inverse_depth: Float[Array, "n h w"],
    rotations: Float[Array, "sides n 3 3"],
    translations: Float[Array, "sides n 3"],
    signed_speeds: Float[Array, "sides n"],
    cell: int,
    margin: float,
) -> Evidence:
    """Compares the explanations in cells of `cell` pixels. Motion must save `margin` of error.

    `signed_speeds` is the camera's speed, negative towards an earlier neighbour.
    """
    farthest = jnp.maximum(_GROUND_SLACK * ground_inverse_depth, 1e-3)
    predicted = jnp.maximum(inverse_depth, farthest)
    static = [farthest, (farthest + predicted) / 2, predicted, 1.3 * predicted]
    sideways = signed_speeds[..., None] * jnp.array([1.0, 0.0, 0.0])

    def cell_errors(inverse: Array, translation: Array) -> Cells:
        error = reprojection.errors(views, 1 / inverse, rotations, translation[:, :, None, None])
        error = jnp.pad(error, ((0, 0), (0, 0), (1, 1), (1, 1)))
        return reprojection.min_reprojection(
            jax.vmap(average_pool, (0, None))(error, cell), views.exists
        )

    inverses = jnp.stack(static + [inverse_depth] * len(SIDEWAYS_SPEEDS))
    moves = jnp.stack([translations] * len(static) + [s * sideways for s in SIDEWAYS_SPEEDS])
    errors = jax.lax.stop_gradient(jax.vmap(cell_errors)(inverses, moves))
    as_static, as_moving = errors[: len(static)].min(0), errors[len(static) :].min(0)
    strength = (as_static - as_moving - margin) / (as_static + as_moving + 0.02)
    return Evidence(strength, jnp.array(SIDEWAYS_SPEEDS)[errors[len(static) :].argmin(0)])


def evidence_loss(
    evidence: Evidence,
    moving_logit: Cells,
    velocity: Float[Array, "n rows columns 3"],
    moving_weight: float,
) -> Scalar:
    """Cross-entropy weighted by the evidence, and the error of the velocity where things move.

    Only part of an object gives evidence, so that part counts `moving_weight` times.
    """
    moving = moving_weight * jnp.maximum(evidence.strength, 0)
    static = jnp.maximum(-evidence.strength, 0)
    gate = moving * jax.nn.softplus(-moving_logit) + static * jax.nn.softplus(moving_logit)
    target = evidence.sideways[..., None] * jnp.array([1.0, 0.0, 0.0])
    # The small constant keeps the velocity near the camera's where nothing says otherwise.
    error = moving[..., None] * jnp.square(velocity - target) + 0.01 * jnp.square(velocity)
    return gate.mean() + error.mean()
