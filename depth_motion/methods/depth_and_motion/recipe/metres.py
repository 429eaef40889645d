"""Depth's scale: in metres, if a baseline, a speed or a height is known."""

import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Scalar
from ml_collections import ConfigDict

from depth_motion.backbones.decoder import TYPICAL_DEPTH
from depth_motion.geometry.ground import Ground
from depth_motion.methods.contract import Batch, to_float
from depth_motion.methods.depth_and_motion.common import twice, unpair
from depth_motion.methods.depth_and_motion.losses import reprojection
from depth_motion.methods.depth_and_motion.recipe.forward import Clip
from depth_motion.ops import safe
from depth_motion.ops.resize import average_pool

_MIN_TRAVEL = 0.1  # Metres between frames, under which speed says little about scale.
_FREE_LOG_RANGE = 2.0  # About TYPICAL_DEPTH. The depth head saturates at 3.


def scale_terms(clip: Clip, batch: Batch, ground: Ground, metres: ConfigDict) -> dict[str, Scalar]:
    """Teaches the length of each frame's unit from one known length, or keeps it within bounds."""
    unit = clip.prediction.unit
    if metres.source == "none":
        # No other term sees the unit. If it drifts to the head's limit, depth is flat for good.
        excess = jnp.abs(jnp.log(unit / TYPICAL_DEPTH)) - _FREE_LOG_RANGE
        return {"scale": jnp.maximum(excess, 0).mean()}
    if metres.source == "stereo":
        return {"stereo": _stereo_error(clip, batch)}
    if metres.source == "speed":
        known, measured = twice(batch["travel"]), safe.norm(clip.translations[0])
    else:
        known, measured = jnp.full_like(unit, metres.camera_height), ground.camera_height
    error = jnp.log(unit * stop_gradient(measured) / jnp.maximum(known, 1e-6))
    usable = known > (_MIN_TRAVEL if metres.source == "speed" else 0)
    return {"scale": jnp.mean(usable * safe.absolute(error))}


def _stereo_error(clip: Clip, batch: Batch) -> Scalar:
    shift = -twice(batch["baseline"]) / clip.prediction.unit
    translation = shift[:, None, None, None] * jnp.array([1.0, 0.0, 0.0])
    rotation = jnp.broadcast_to(jnp.eye(3), clip.rotations[0].shape)

    def at(factor: int) -> Scalar:
        other = average_pool(to_float(unpair(batch["stereo"])), factor)
        views = clip.views(factor)._replace(neighbours=other[None])
        depth = 1 / clip.inverse_depth(factor)
        return reprojection.errors(views, depth, rotation[None], translation[None]).mean()

    return (at(2) + at(8)) / 2  # The coarse level finds the scale from afar.
