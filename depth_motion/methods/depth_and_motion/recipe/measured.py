"""What flow says of depth and of the pose, and the priors for where it says nothing."""

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Bool, Float, Scalar
from ml_collections import ConfigDict

from depth_motion.geometry.ground import Ground
from depth_motion.methods.depth_and_motion.losses import parallax, priors
from depth_motion.methods.depth_and_motion.measurements import STRIDE
from depth_motion.methods.depth_and_motion.recipe.forward import Clip
from depth_motion.methods.depth_and_motion.sky import BLUE, PALE
from depth_motion.ops import safe
from depth_motion.ops.resize import resize

Maps = Float[Array, "n h w"]


def measured_terms(
    clip: Clip,
    sky: Array,
    ground: Ground,
    residual: Float[Array, "n h w 3"],
    config: ConfigDict,
    progress: Scalar,
) -> dict[str, Scalar]:
    """`sky` is each frame's `sky_mask`, and `residual` its object motion."""
    seen, inverse_depth = clip.parallax, clip.inverse_depth(STRIDE)
    rotations, translations = stop_gradient((clip.rotations, clip.translations))
    lengths, known = safe.norm(translations), clip.measured.is_known[..., None]
    static = 1 - resize(jnp.float32(safe.squared_norm(residual) > 0), inverse_depth.shape[1:])
    is_sky = (sky >= (PALE if config.loss.driving else BLUE)) & (ground.inverse_depth == 0)
    terms = {
        "pose": jnp.mean(known[..., None] * safe.absolute(clip.guessed[0] - rotations))
        + jnp.mean(known * safe.absolute(clip.guessed[1] - translations)),
        "sky": priors.far(inverse_depth, is_sky),
    }
    if config.loss.driving:
        plane = stop_gradient(ground.inverse_depth)
        # Smooth asphalt triangulates to under the road, and so does a car that keeps pace.
        is_under = seen.measured < 0.6 * lengths[..., None, None] * seen.sensitivity * plane
        is_above = _above_feet(is_under, seen.weight, plane)
        seen = seen._replace(weight=seen.weight * ~is_under * ~is_above)
        unseen = jnp.maximum(1 - 3 * clip.measured.weight.sum(0), 0) * ~is_above
        terms["on_ground"] = priors.on_ground(
            inverse_depth, ground.inverse_depth, ground.is_road * static * unseen
        )
    seen = seen._replace(weight=seen.weight * static)
    tolerance = 0.3 * 0.1**progress  # Outliers are told from errors ever more strictly.
    compare = jax.vmap(parallax.parallax_loss, (0, None, 0, None))
    terms["parallax"] = compare(seen, inverse_depth, lengths, tolerance).mean()
    if config.model.intrinsics != "given":
        # Footage says little of the principal point, which would wander if it were free.
        terms["epipolar"] = parallax.epipolar_loss(seen) + clip.off_centre.mean()
    return terms


def _above_feet(
    is_under: Bool[Array, "2 n h w"], weight: Float[Array, "2 n h w"], plane: Maps
) -> Bool[Array, "n h w"]:
    """The pixels that a moving thing may cover, above where it meets the road.

    Only its lower part breaks a rule. The rest of it could pass for a far wall.
    """
    is_sure = (is_under * weight).sum(0) > 0.7 * weight.sum(0) + 0.15
    is_foot = is_sure & jnp.roll(is_sure, 1, 1) & jnp.roll(is_sure, 2, 1)
    foot = jax.lax.cummax(is_foot * plane, axis=1, reverse=True)
    # The plane, carried on above the horizon, measures height: up to 1.7 times the camera's.
    slope = plane[:, -1:] - plane[:, -2:-1]
    signed = plane[:, -1:] - slope * jnp.arange(plane.shape[1])[::-1, None]
    return (foot > 0) & (signed > -0.7 * foot)
