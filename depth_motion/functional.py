"""The pure functions that the methods are built from. docs/python.md has their equations.

Each checks the shapes of its arguments. All but `depth_metrics` work under `jit` and `grad`.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Real, Scalar

from depth_motion.errors import UserError
from depth_motion.geometry import rigid
from depth_motion.geometry.warp import Warp, warp_pixels
from depth_motion.methods.depth_and_motion.losses import consistency, priors
from depth_motion.ops import ssim as similarity
from depth_motion.ops.sampling import sample_bilinear
from depth_motion.ops.shapes import checked
from depth_motion.rendering import selection
from depth_motion.tasks.depth import metrics

__all__ = [
    "depth_metrics",
    "group_smoothness",
    "rotation_cycle",
    "rotation_from_angles",
    "sample",
    "select",
    "smoothness",
    "sqrt_sparsity",
    "ssim",
    "translation_cycle",
    "warp",
]

sqrt_sparsity = checked(priors.sqrt_sparsity)
group_smoothness = checked(priors.group_smoothness)
smoothness = checked(priors.smoothness)
rotation_cycle = checked(consistency.rotation_cycle)
rotation_from_angles = checked(rigid.rotation_from_angles)


@checked
def warp(
    depth: Float[Array, "n h w"],
    rotation: Float[Array, "n 3 3"],
    translation: Float[Array, "n *field 3"],
    intrinsics: Float[Array, "n 4"],
) -> Warp:
    """Where each pixel lands once its point X has moved to rotation X + translation.

    There is one translation for each frame, or one for each pixel.
    """
    if translation.ndim == 2:
        translation = translation[:, None, None]
    if translation.shape[1:-1] not in ((1, 1), depth.shape[1:]):
        raise UserError(
            f"warp takes `translation` as float[n, 3] or float[n, h, w, 3], not "
            f"{list(translation.shape)}, beside `depth` of {list(depth.shape)}."
        )
    return warp_pixels(depth, rotation, translation, intrinsics)


@checked
def sample(
    image: Float[Array, "n h w *c"], x: Float[Array, "n rows cols"], y: Float[Array, "n rows cols"]
) -> Float[Array, "n rows cols *c"]:
    """Reads each image bilinearly at pixel coordinates, such as a warp's. Edges repeat."""
    height, width = image.shape[1:3]
    _require_size("sample", image, 2)
    return sample_bilinear(image, x.clip(0, width - 1), y.clip(0, height - 1))


@checked
def translation_cycle(
    depth: Float[Array, "n h w"],
    rotation: Float[Array, "n 3 3"],
    forward: Float[Array, "n h w 3"],
    backward: Float[Array, "n h w 3"],
    intrinsics: Float[Array, "n 4"],
    visible: Bool[Array, "n h w"] | None = None,
) -> Scalar:
    """What is left of each point's translation there and back (Li et al. 2020, equation 6).

    `backward` lies in the other frame's pixels. Pixels count if they are in view and `visible`.
    """
    if visible is not None and np.shape(visible) != depth.shape:
        raise UserError(
            f"translation_cycle takes `visible` as bool[n, h, w], not {list(np.shape(visible))}."
        )
    there = warp_pixels(depth, rotation, forward, intrinsics)
    counted = there.in_view if visible is None else jnp.logical_and(there.in_view, visible)
    return consistency.translation_cycle(rotation, forward, backward, there, counted)


@checked
def ssim(
    a: Float[Array, "n h w c"], b: Float[Array, "n h w c"], gaussian: bool = False
) -> Float[Array, "n rows cols c"]:
    """The similarity of images in 0-1, in each 3x3 window or in the published 11x11 `gaussian`."""
    _require_size("ssim", a, 2 * similarity.GAUSSIAN_RADIUS + 1 if gaussian else 3)
    mean = similarity.gaussian_mean if gaussian else similarity.window_mean
    return similarity.ssim(a, b, mean=mean)


@checked
def select(
    left: Float[Array, "n h w 3"],
    probabilities: Float[Array, "n planes low_h low_w"],
    shifts: Real[Array, " planes"],
    reach: float | None = None,
) -> Float[Array, "n h w 3"]:
    """The selection layer: the sum over planes of probability times `left` read at x + shift.

    A `reach` that bounds the shifts saves memory.
    """
    if reach is None:  # Edges repeat, so a longer shift reads the same pixels.
        reach = left.shape[2]
        shifts = jnp.clip(shifts.astype(jnp.result_type(shifts, jnp.int32)), -reach, reach)
    return selection.select(left, probabilities, shifts, reach)


@checked
def depth_metrics(
    predicted: Real[np.ndarray, "*pixels"],
    true: Real[np.ndarray, "*pixels"],
    median_scaling: bool = False,
) -> dict[str, float]:
    """The errors of Eigen et al. 2014 for one image, over the pixels whose truth is above 0."""
    known = np.isfinite(true) & (true > 0)
    predicted, true = predicted[known], true[known].astype(np.float64)
    if not known.any():
        raise UserError("depth_metrics needs a pixel whose true depth is above 0.")
    if not (np.isfinite(predicted) & (predicted > 0)).all():
        raise UserError("depth_metrics needs predictions that are finite and above 0.")
    scale = metrics.median_scale(predicted, true) if median_scaling else 1.0
    return metrics.depth_errors(scale * predicted, true)


def _require_size(function: str, images: Array, least: int) -> None:
    if min(images.shape[1:3]) < least:
        raise UserError(
            f"{function} takes images of [n, h, w, c] with sides of at least {least}, not "
            f"{list(images.shape)}."
        )
