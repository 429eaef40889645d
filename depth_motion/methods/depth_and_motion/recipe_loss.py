"""The default recipe's loss.

Each frame of a pair has two neighbours: on side 0 the opposite frame, on side 1 the frame beyond
the pair. One field of object motion serves both, as if things kept their velocity.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float, Scalar
from ml_collections import ConfigDict

from depth_motion.geometry import alignment, cameras, rigid
from depth_motion.geometry.ground import Ground, fit_ground
from depth_motion.geometry.warp import Warp, warp_pixels
from depth_motion.losses import (
    consistency,
    depth_priors,
    motion_evidence,
    motion_priors,
    reprojection,
)
from depth_motion.methods.contract import Batch, Loss
from depth_motion.methods.depth_and_motion import common, recipe_networks
from depth_motion.methods.depth_and_motion.common import opposite, to_float, twice, unpair
from depth_motion.methods.depth_and_motion.recipe_networks import Networks, Structure, grey
from depth_motion.models.heads import ObjectMotion
from depth_motion.ops import safe
from depth_motion.ops.resize import Size, average_pool, resize

_MAX_MOVING_SHARE = 0.35
_MIN_TRAVEL = 0.1  # Metres between frames, under which speed says little about scale.


class Clip(NamedTuple):
    """Frames with their depth and the camera's motion to each neighbour."""

    pyramid: dict[int, Float[Array, "2*n h w 3"]]  # By factor: the frames, then those beyond.
    exists: Array
    intrinsics: Float[Array, "n 4"]
    structure: Structure
    rotations: Float[Array, "2 n 3 3"]
    translations: Float[Array, "2 n 3"]

    @property
    def directions(self) -> Float[Array, "2 n"]:
        """1 towards a later neighbour, -1 towards an earlier one."""
        return jnp.repeat(jnp.array([[1.0, -1.0], [-1.0, 1.0]]), len(self.intrinsics) // 2, 1)

    def size(self, factor: int) -> Size:
        _, height, width, _ = self.pyramid[1].shape
        return height // factor, width // factor

    def camera(self, factor: int) -> Float[Array, "n 4"]:
        return cameras.resize_intrinsics(self.intrinsics, self.size(1), self.size(factor))

    def inverse_depth(self, factor: int) -> Float[Array, "n h w"]:
        return self.structure.inverse_depth_at(self.size(factor))

    def views(self, factor: int, colour: bool = True) -> reprojection.Views:
        frames = self.pyramid[factor]
        image, outer = jnp.split(frames if colour else grey(frames)[..., None], 2)
        neighbours = jnp.stack([opposite(image), outer])
        return reprojection.Views(image, neighbours, self.exists, self.camera(factor))

    def warp_to_opposite(self, factor: int, residual: Float[Array, "n h w 3"]) -> Warp:
        total = self.translations[0, :, None, None] + resize(residual, self.size(factor))
        depth = 1 / self.inverse_depth(factor)
        return warp_pixels(depth, self.rotations[0], total, self.camera(factor))


def loss(networks: Networks, batch: Batch, progress: Scalar, num_videos: int = 0) -> Loss:
    """All terms for one batch. `networks` is bound to its parameters."""
    config = networks.config
    settings = config.loss
    clip = _observe(networks, batch, num_videos)
    ground = fit_ground(clip.inverse_depth(4), clip.camera(4), settings.camera_pitch)
    if not settings.driving:
        ground = ground._replace(inverse_depth=jnp.zeros_like(ground.inverse_depth))

    terms: dict[str, Scalar] = {}
    residuals = jnp.zeros((2, len(clip.intrinsics), *clip.size(8), 3))
    if config.model.object_motion:
        residuals, terms = _object_motion(networks, clip, ground, progress)
    terms |= _depth_terms(clip, ground, residuals, settings, progress)
    if config.metres.source != "none":
        terms |= scale_terms(clip, batch, ground, config.metres)

    warp, inverse_depth = clip.warp_to_opposite(2, residuals[0]), clip.structure.inverse_depth
    diagnostics = common.diagnostics(1 / inverse_depth, warp, clip.intrinsics)
    diagnostics["moving_share"] = jnp.mean(safe.squared_norm(residuals[0]) > 0)
    shown = (clip.views(2).image, 1 / inverse_depth, clip.translations[0], residuals[0], warp)
    return Loss(common.weighted(terms, settings.weights), diagnostics, common.snapshot(*shown))


def _observe(networks: Networks, batch: Batch, num_videos: int) -> Clip:
    pyramid = {1: to_float(jnp.concatenate([unpair(batch["pair"]), unpair(batch["outer"])]))}
    for factor in (2, 4, 8):
        pyramid[factor] = average_pool(pyramid[factor // 2], 2)
    maps = [unpair(level) for level in batch["maps"]] if "maps" in batch else None
    structure = networks.structure(jnp.split(pyramid[1], 2)[0], maps)

    # Motion is predicted forwards in time and inverted. If the network gave both directions, it
    # could get one of them wrong for free, since only the better neighbour counts.
    first, second, before, after = jnp.split(grey(pyramid[2]), 4)
    earlier, later = (
        jnp.concatenate([first, second, before]),
        jnp.concatenate([second, after, first]),
    )
    forward, bottleneck = networks.camera_motion(earlier, later)
    b = len(first)
    rotations, translations = (
        jnp.stack([jnp.concatenate([f[:b], r[:b]]), jnp.concatenate([r[2 * b :], f[b : 2 * b]])])
        for f, r in zip(forward, rigid.invert(*forward), strict=True)
    )
    labels = (batch["video"], batch["flipped"], num_videos)
    intrinsics = twice(networks.intrinsics(batch["intrinsics"], bottleneck[:b], *labels))
    has_outer = unpair(batch["has_outer"])
    exists = jnp.stack([jnp.ones_like(has_outer), has_outer])
    return Clip(pyramid, exists, intrinsics, structure, rotations, translations)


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
        return reprojection.best_side(errors, clip.exists).mean()

    inverse_depth, coarse_depth = clip.structure.inverse_depth, 1 / clip.inverse_depth(8)
    stride = clip.size(1)[0] // inverse_depth.shape[1]
    # At first the priors are the only clear signal, and they would flatten depth for good.
    ease_in = jnp.minimum(10 * progress, 1)
    terms = {
        "photometric": jnp.mean(jnp.stack([photometric(factor) for factor in settings.scales])),
        "smoothness": ease_in
        * depth_priors.smoothness(1 / inverse_depth, clip.views(stride).image),
        "depth_consistency": ease_in
        * consistency.relative_depth_consistency(
            coarse_depth, opposite(coarse_depth), clip.warp_to_opposite(8, residuals[0])
        ),
    }
    if settings.driving:
        terms["below_ground"] = depth_priors.below_ground(
            clip.inverse_depth(4), ground.inverse_depth
        )
    return terms


def _object_motion(
    networks: Networks, clip: Clip, ground: Ground, progress: Scalar
) -> tuple[Float[Array, "2 n h w 3"], dict[str, Scalar]]:
    """The field towards each neighbour, and the terms that shape it."""
    settings = networks.config.loss
    views, inverse_depth = clip.views(2, colour=False), clip.inverse_depth(2)
    image, neighbours = views.image[..., 0], views.neighbours[..., 0]
    rotations, translations = jax.vmap(alignment.align, (None, 0, None, None, 0))(
        image, neighbours, 1 / inverse_depth, views.intrinsics, (clip.rotations, clip.translations)
    )
    pose = (rotations[0], translations[0])
    motion = networks.object_motion(
        clip.structure, image, neighbours[0], pose, views.intrinsics, clip.directions[0]
    )
    signed_speeds = clip.directions * recipe_networks.speed(translations)
    plane = resize(ground.inverse_depth, clip.size(2))
    evidence = motion_evidence.weigh(
        views,
        inverse_depth,
        plane,
        rotations,
        translations,
        signed_speeds,
        cell=4,
        margin=settings.evidence_margin,
    )
    velocities = jax.vmap(recipe_networks.velocity, (None, 0, 0))(
        motion, clip.translations, clip.directions
    )

    terms = _motion_priors(clip, motion, velocities[0], settings.sparsity)
    terms["motion_evidence"] = motion_evidence.evidence_loss(
        evidence, *motion, settings.moving_weight
    )
    # The field starts to learn once depth is roughly right, and to act once it has learned.
    terms = {name: term * (progress >= settings.motion_learns_from) for name, term in terms.items()}
    moving = recipe_networks.moving(motion) * (progress >= settings.motion_acts_from)
    # Where most of a frame is said to move, depth is wrong instead, and must go on learning.
    moving *= moving.mean((1, 2), keepdims=True) < _MAX_MOVING_SHARE
    if settings.driving:
        terms["upright"] = depth_priors.upright(clip.inverse_depth(4), resize(moving, clip.size(4)))
    return moving[..., None] * velocities, terms


def _motion_priors(
    clip: Clip, motion: ObjectMotion, velocity: Float[Array, "n h w 3"], sparsity: str
) -> dict[str, Scalar]:
    """The paper's three terms, on the field with its gate left soft."""
    gate = jax.nn.sigmoid(motion.moving_logit)[..., None]
    rotation, translation = stop_gradient((clip.rotations[0], clip.translations[0, :, None, None]))
    # Sparsity should close the gate. Slowing the object down would satisfy it just as well.
    relative = gate * stop_gradient(velocity) / recipe_networks.speed(translation)[..., None]
    total, warp = translation + gate * velocity, clip.warp_to_opposite(8, gate * velocity)
    return {
        "motion_sparsity": motion_priors.sparsity(relative, sparsity),
        "motion_smoothing": motion_priors.group_smoothness(relative),
        "translation_cycle": consistency.translation_cycle(
            rotation, total, opposite(total), warp, warp.in_view
        ),
    }


def scale_terms(clip: Clip, batch: Batch, ground: Ground, metres: ConfigDict) -> dict[str, Scalar]:
    """Teaches the length of each frame's unit from one known length."""
    unit = clip.structure.unit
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
    shift = -twice(batch["baseline"]) / clip.structure.unit
    translation = shift[:, None, None, None] * jnp.array([1.0, 0.0, 0.0])
    rotation = jnp.broadcast_to(jnp.eye(3), clip.rotations[0].shape)

    def at(factor: int) -> Scalar:
        other = average_pool(to_float(unpair(batch["stereo"])), factor)
        views = clip.views(factor)._replace(neighbours=other[None])
        depth = 1 / clip.inverse_depth(factor)
        return reprojection.errors(views, depth, rotation[None], translation[None]).mean()

    return (at(2) + at(8)) / 2  # The coarse level finds the scale from afar.
