"""The nine losses of Li et al. 2020, as their code computes them, and the signs of a bad start."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar

from depth_motion.geometry import cameras, rigid
from depth_motion.geometry.warp import Warp, warp_pixels
from depth_motion.methods.depth_and_motion import common
from depth_motion.methods.depth_and_motion.common import opposite, twice
from depth_motion.methods.depth_and_motion.losses import consistency, priors
from depth_motion.ops.resize import average_pool
from depth_motion.ops.safe import EPSILON
from depth_motion.ops.sampling import sample_bilinear

# After a bad start, depth is flat but for a strip that keeps its contrast up, or else the camera
# stands still or drives backwards, and warping explains nothing.
FLOORS = common.FLOORS | {"depth_spread": 0.1, "warp_gain": 0.1}
TERMS = (
    "rgb", "ssim", "depth_consistency", "depth_smoothing", "rotation_cycle", "translation_cycle",
    "motion_smoothing", "motion_sparsity", "depth_variance",
)  # fmt: skip


class Outputs(NamedTuple):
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

    def forward_pass(self) -> dict[str, Array]:
        pose = rigid.rotation_from_angles(self.angles), self.translation
        return common.forward_pass(self.image, self.depth, pose, self.residual, self.intrinsics)


class Comparison(NamedTuple):
    """Each frame against the opposite one."""

    warp: Warp
    warped: Float[Array, "n h w 3"]
    seen: consistency.Visibility


def compare(outputs: Outputs) -> Comparison:
    """Warps the opposite frame and its depth onto each frame."""
    rotation = rigid.rotation_from_angles(outputs.angles)
    warp = warp_pixels(outputs.depth, rotation, outputs.total_translation, outputs.intrinsics)
    warped = sample_bilinear(opposite(outputs.image), warp.x, warp.y)
    return Comparison(warp, warped, consistency.visibility(warp, opposite(outputs.depth)))


def loss_terms(
    outputs: Outputs, levels: int = 1, sparsity: str = "sqrt", wrap_around: bool = False
) -> dict[str, Scalar]:
    """The unweighted losses. Each further level halves the size and counts half as much."""
    totals = _one_level(outputs, sparsity, wrap_around)
    for level in range(1, levels):
        for name, term in _one_level(_shrink(outputs, 2**level), sparsity, wrap_around).items():
            totals[name] += term / 2**level
    return totals | {"depth_variance": priors.inverse_variance(outputs.depth)}


def normalise_scale(outputs: Outputs) -> Outputs:
    """Gives each pair a mean depth of 1."""
    unit = twice(outputs.depth.reshape(2, len(outputs.depth) // 2, -1).mean((0, 2)))
    return outputs._replace(
        depth=outputs.depth / unit[:, None, None],
        translation=outputs.translation / unit[:, None],
        residual=outputs.residual / unit[:, None, None, None],
    )


def _one_level(outputs: Outputs, sparsity: str, wrap_around: bool) -> dict[str, Scalar]:
    warp, warped, seen = compare(outputs)
    rotation, total = rigid.rotation_from_angles(outputs.angles), outputs.total_translation
    relative_motion = priors.normalise(outputs.residual, total)
    return {
        "rgb": consistency.rgb(outputs.image, warped, seen.visible),
        "ssim": consistency.weighted_ssim(outputs.image, warped, seen.ssim_weight),
        "depth_consistency": consistency.depth_consistency(seen),
        "depth_smoothing": priors.smoothness(outputs.depth, outputs.image),
        "rotation_cycle": consistency.rotation_cycle(rotation, opposite(rotation)),
        "translation_cycle": consistency.translation_cycle(
            rotation, total, opposite(total), warp, seen.visible
        ),
        "motion_smoothing": priors.group_smoothness(relative_motion, wrap_around),
        "motion_sparsity": priors.sparsity(relative_motion, sparsity),
    }


def _shrink(outputs: Outputs, factor: int) -> Outputs:
    image, depth, residual = (
        average_pool(x, factor) for x in (outputs.image, outputs.depth, outputs.residual)
    )
    intrinsics = cameras.resize_intrinsics(
        outputs.intrinsics, outputs.depth.shape[1:], depth.shape[1:]
    )
    return outputs._replace(image=image, depth=depth, residual=residual, intrinsics=intrinsics)


def signs_of_learning(
    outputs: Outputs, warp: Warp, warped: Float[Array, "n h w 3"]
) -> dict[str, Scalar]:
    """The interquartile range of log depth, and the share of the frames' difference explained."""
    _, height, width = outputs.depth.shape
    grid = jnp.log(outputs.depth[:, :: height // 16, :: width // 32]).reshape(len(warped), -1)
    lower, upper = jnp.quantile(jax.lax.stop_gradient(grid), jnp.array([0.25, 0.75]), axis=1)
    after, before = (
        consistency.rgb(outputs.image, other, warp.in_view)
        for other in (warped, opposite(outputs.image))
    )
    return {"depth_spread": (upper - lower).mean(), "warp_gain": 1 - after / (before + EPSILON)}
