"""The default recipe's loss."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar
from ml_collections import ConfigDict

from depth_motion.geometry.ground import Ground, fit_ground, road_pitch
from depth_motion.methods.contract import Batch, Loss
from depth_motion.methods.depth_and_motion import common
from depth_motion.methods.depth_and_motion.common import opposite
from depth_motion.methods.depth_and_motion.losses import consistency, priors, reprojection
from depth_motion.methods.depth_and_motion.recipe import measured
from depth_motion.methods.depth_and_motion.recipe.forward import Clip, forward
from depth_motion.methods.depth_and_motion.recipe.metres import scale_terms
from depth_motion.methods.depth_and_motion.recipe.networks import Networks
from depth_motion.methods.depth_and_motion.recipe.object_motion import object_motion_terms
from depth_motion.ops import safe
from depth_motion.ops.resize import resize

TERMS = (
    "photometric", "parallax", "epipolar", "pose", "sky", "on_ground", "smoothness",
    "depth_consistency", "below_ground", "upright", "motion_evidence", "motion_sparsity",
    "motion_smoothing", "translation_cycle", "scale", "stereo",
)  # fmt: skip


def batch_loss(networks: Networks, batch: Batch, progress: Scalar) -> Loss:
    """All terms for one batch. `networks` is bound to its parameters."""
    config = networks.config
    settings = config.loss
    clip = forward(networks, batch)
    ground = fit_ground(
        clip.inverse_depth(4),
        clip.camera(4),
        road_pitch(clip.measured.direction[0], settings.camera_pitch),
    )
    if not settings.driving:
        ground = ground._replace(inverse_depth=jnp.zeros_like(ground.inverse_depth))

    terms: dict[str, Scalar] = {}
    residuals = jnp.zeros((2, len(clip.intrinsics), *clip.size(8), 3))
    if config.model.object_motion:
        residuals, terms = object_motion_terms(networks, clip, ground, progress)
    terms |= _depth_terms(clip, ground, residuals, settings, progress)
    terms |= measured.measured_terms(
        clip, common.unpair(batch["sky"]), ground, residuals[0], config, progress
    )
    terms |= scale_terms(clip, batch, ground, config.metres)

    warp, inverse_depth = clip.warp_to_opposite(2, residuals[0]), clip.prediction.inverse_depth
    diagnostics = common.diagnostics(1 / inverse_depth, warp, clip.intrinsics)
    diagnostics["moving_share"] = jnp.mean(safe.squared_norm(residuals[0]) > 0)
    shown = (clip.views(2).image, 1 / inverse_depth, clip.translations[0], residuals[0], warp)
    pose, image = (clip.rotations[0], clip.translations[0]), clip.views(1).image
    seen = common.forward_pass(image, 1 / inverse_depth, pose, residuals[0], clip.intrinsics)
    return Loss(
        common.weighted(terms, settings.weights),
        diagnostics,
        common.snapshot(*shown),
        forward=seen | {"clip": clip, "ground": ground},
    )


def _depth_terms(
    clip: Clip,
    ground: Ground,
    residuals: Float[Array, "2 n h w 3"],
    settings: ConfigDict,
    progress: Scalar,
) -> dict[str, Scalar]:
    def photometric(factor: int) -> Scalar:
        fields = jax.vmap(lambda field: resize(field, clip.size(factor)))(residuals)
        translations = clip.translations[:, :, None, None] + fields
        depth = 1 / clip.inverse_depth(factor)
        errors = reprojection.errors(clip.views(factor), depth, clip.rotations, translations)
        return reprojection.min_reprojection(errors, clip.exists).mean()

    inverse_depth, coarse_depth = clip.prediction.inverse_depth, 1 / clip.inverse_depth(8)
    stride = clip.size(1)[0] // inverse_depth.shape[1]
    # At first the priors are the only clear signal, and they would flatten depth for good.
    ease_in = jnp.minimum(10 * progress, 1)
    smoothness = priors.smoothness(1 / inverse_depth, clip.views(stride).image)
    warp = clip.warp_to_opposite(8, residuals[0])
    agreement = consistency.relative_depth_consistency(coarse_depth, opposite(coarse_depth), warp)
    terms = {
        "photometric": jnp.mean(jnp.stack([photometric(factor) for factor in settings.scales])),
        "smoothness": ease_in * smoothness,
        "depth_consistency": ease_in * agreement,
    }
    if settings.driving:
        predicted = clip.inverse_depth(4)
        terms["below_ground"] = priors.below_ground(predicted, ground.inverse_depth)
    return terms
