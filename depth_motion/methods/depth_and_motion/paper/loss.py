"""The nine losses of Li et al. 2020, as their released code computes them."""

from typing import NamedTuple

from jaxtyping import Array, Float, Scalar

from depth_motion.geometry import cameras, rigid
from depth_motion.geometry.warp import Warp, warp_pixels
from depth_motion.losses import consistency, depth_priors, motion_priors
from depth_motion.methods.depth_and_motion.common import opposite, twice
from depth_motion.ops.resize import average_pool
from depth_motion.ops.sampling import sample_bilinear


class Scene(NamedTuple):
    """Frames, and what the networks say of each and of its motion to the opposite frame."""

    image: Float[Array, "n h w 3"]
    depth: Float[Array, "n h w"]
    angles: Float[Array, "n 3"]
    translation: Float[Array, "n 3"]
    residual: Float[Array, "n h w 3"]
    intrinsics: Float[Array, "n 4"]

    @property
    def total_translation(self) -> Float[Array, "n h w 3"]:
        return self.translation[:, None, None] + self.residual


class Comparison(NamedTuple):
    """Each frame against the opposite one."""

    warp: Warp
    warped: Float[Array, "n h w 3"]
    seen: consistency.Visibility


def compare(scene: Scene) -> Comparison:
    """Warps the opposite frame and its depth onto each frame."""
    rotation = rigid.rotation_from_angles(scene.angles)
    warp = warp_pixels(scene.depth, rotation, scene.total_translation, scene.intrinsics)
    warped = sample_bilinear(opposite(scene.image), warp.x, warp.y)
    return Comparison(warp, warped, consistency.visibility(warp, opposite(scene.depth)))


def loss_terms(
    scene: Scene, levels: int = 1, sparsity: str = "sqrt", wrap_around: bool = False
) -> dict[str, Scalar]:
    """The unweighted losses. Each further level halves the size and counts half as much."""
    totals = _one_level(scene, sparsity, wrap_around)
    for level in range(1, levels):
        for name, term in _one_level(_shrink(scene, 2**level), sparsity, wrap_around).items():
            totals[name] += term / 2**level
    return totals | {"depth_variance": depth_priors.inverse_variance(scene.depth)}


def normalise_scale(scene: Scene) -> Scene:
    """Gives each pair a mean depth of 1."""
    unit = twice(scene.depth.reshape(2, len(scene.depth) // 2, -1).mean((0, 2)))
    return scene._replace(
        depth=scene.depth / unit[:, None, None],
        translation=scene.translation / unit[:, None],
        residual=scene.residual / unit[:, None, None, None],
    )


def _one_level(scene: Scene, sparsity: str, wrap_around: bool) -> dict[str, Scalar]:
    warp, warped, seen = compare(scene)
    rotation, total = rigid.rotation_from_angles(scene.angles), scene.total_translation
    relative_motion = motion_priors.normalise(scene.residual, total)
    return {
        "rgb": consistency.rgb(scene.image, warped, seen.visible),
        "ssim": consistency.weighted_ssim(scene.image, warped, seen.ssim_weight),
        "depth_consistency": consistency.depth_consistency(seen),
        "depth_smoothing": depth_priors.smoothness(scene.depth, scene.image),
        "rotation_cycle": consistency.rotation_cycle(rotation, opposite(rotation)),
        "translation_cycle": consistency.translation_cycle(
            rotation, total, opposite(total), warp, seen.visible
        ),
        "motion_smoothing": motion_priors.group_smoothness(relative_motion, wrap_around),
        "motion_sparsity": motion_priors.sparsity(relative_motion, sparsity),
    }


def _shrink(scene: Scene, factor: int) -> Scene:
    image, depth, residual = (
        average_pool(x, factor) for x in (scene.image, scene.depth, scene.residual)
    )
    intrinsics = cameras.resize_intrinsics(scene.intrinsics, scene.depth.shape[1:], depth.shape[1:])
    return scene._replace(image=image, depth=depth, residual=residual, intrinsics=intrinsics)
