"""Training the field of object motion.

One field serves both of a frame's neighbours, as if things kept their velocity.
"""

import jax
from jax.lax import stop_gradient
from jaxtyping import Array, Float, Scalar

from depth_motion.geometry.ground import Ground
from depth_motion.methods.depth_and_motion.common import opposite
from depth_motion.methods.depth_and_motion.losses import consistency, motion_evidence, priors
from depth_motion.methods.depth_and_motion.recipe import heads
from depth_motion.methods.depth_and_motion.recipe.forward import Clip
from depth_motion.methods.depth_and_motion.recipe.networks import Networks
from depth_motion.ops.resize import resize

_MAX_MOVING_SHARE = 0.35
_CELL = 4  # Pixels of the half-size frames to each pixel of the field.


def object_motion_terms(
    networks: Networks, clip: Clip, ground: Ground, progress: Scalar
) -> tuple[Float[Array, "2 n h w 3"], dict[str, Scalar]]:
    """The field towards each neighbour, and the terms that shape it."""
    settings = networks.config.loss
    views, inverse_depth = clip.views(2, colour=False), clip.inverse_depth(2)
    image, neighbours = views.image[..., 0], views.neighbours[..., 0]
    # Evidence is a fraction of a pixel, which only a measured pose is good for.
    views = views._replace(exists=views.exists & clip.measured.is_known)
    rotations, translations = stop_gradient((clip.rotations, clip.translations))
    pose = (rotations[0], translations[0])
    motion = networks.object_motion(
        clip.prediction, image, neighbours[0], pose, views.intrinsics, clip.directions[0]
    )
    signed_speeds = clip.directions * heads.speed(translations)
    depths = inverse_depth, resize(ground.inverse_depth, clip.size(2))
    evidence = motion_evidence.compare_hypotheses(
        views, *depths, rotations, translations, signed_speeds, _CELL, settings.evidence_margin
    )
    velocities = jax.vmap(heads.velocity, (None, 0, 0))(motion, clip.translations, clip.directions)

    terms = _motion_priors(clip, motion, velocities[0], settings.sparsity)
    terms["motion_evidence"] = motion_evidence.evidence_loss(
        evidence, *motion, settings.moving_weight
    )
    # The field starts to learn once depth is roughly right, and to act once it has learned.
    terms = {name: term * (progress >= settings.motion_learns_from) for name, term in terms.items()}
    moving = heads.moving_gate(motion) * (progress >= settings.motion_acts_from)
    # Where most of a frame is said to move, depth is wrong instead, and must go on learning.
    moving *= moving.mean((1, 2), keepdims=True) < _MAX_MOVING_SHARE
    if settings.driving:
        terms["upright"] = priors.upright(clip.inverse_depth(4), resize(moving, clip.size(4)))
    return moving[..., None] * velocities, terms


def _motion_priors(
    clip: Clip, motion: heads.ObjectMotion, own: Float[Array, "n h w 3"], sparsity: str
) -> dict[str, Scalar]:
    """The paper's three terms, on the field with its gate left soft."""
    gate = jax.nn.sigmoid(motion.moving_logit)[..., None]
    rotation, translation = stop_gradient((clip.rotations[0], clip.translations[0, :, None, None]))
    # Sparsity should close the gate. Slowing the object down would satisfy it just as well.
    relative = gate * stop_gradient(own) / heads.speed(translation)[..., None]
    total, warp = translation + gate * own, clip.warp_to_opposite(8, gate * own)
    return {
        "motion_sparsity": priors.sparsity(relative, sparsity),
        "motion_smoothing": priors.group_smoothness(relative),
        "translation_cycle": consistency.translation_cycle(
            rotation, total, opposite(total), warp, warp.in_view
        ),
    }
