"""What the default network and the paper's share: examples, and losses over the known pixels."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Scalar, ScalarLike
from ml_collections import ConfigDict

from depth_motion.data.prepared import Frames
from depth_motion.data.stills import Stills, StillSpec, blank_still
from depth_motion.errors import choose
from depth_motion.io import images, pictures
from depth_motion.methods.contract import BATCH_AXIS, Batch, Loss, to_float
from depth_motion.ops import safe
from depth_motion.ops.resize import resize

NEAREST = 1e-3  # Predictions are positive, so that they have a logarithm and an inverse.
Maps = Float[Array, "n h w"]
Known = Bool[Array, "n h w"]


def shared_fields(config: ConfigDict) -> dict[str, Any]:
    """A Method's fields that follow from the data."""
    data = config.data
    spec = StillSpec(
        (data.height, data.width), "depth", data.crop, data.crop_corner, data.flip, data.zoom,
        data.rotation, data.colour_jitter,
    )  # fmt: skip
    return {
        "task": "depth",
        "units": "relative" if data.relative else "metres",
        "fields": ("depth",),
        "examples": partial(Stills, spec=spec),
        "blank_example": blank_still(spec),
        "draw": _draw,
        "floors": {"depth_contrast": 0.02},
    }


def mean_depth(frames: Frames) -> np.float32:
    """Of some training frames, without the sky, which a matcher may put at any distance."""
    depths = np.concatenate([frame["depth"].ravel() for frame in frames.spread(64)])
    depths = depths[depths > 0]
    return depths[depths < 10 * np.median(depths)].mean(dtype=np.float32)


def loss(config: ConfigDict, batch: Batch, output: Float[Array, "n low_h low_w"]) -> Loss:
    """Compares the enlarged output with the truth. Relative depths first get one scale."""
    known = batch["depth"] > 0
    depths = [resize(output, known.shape[1:]), jnp.where(known, batch["depth"], 1)]
    logs = [jnp.log(jnp.maximum(depth, NEAREST)) for depth in depths]
    if config.data.relative:
        centres = [safe.masked_mean(x, known)[:, None, None] for x in logs]
        depths = [depth * jnp.exp(-centre) for depth, centre in zip(depths, centres, strict=True)]
        logs = [x - centre for x, centre in zip(logs, centres, strict=True)]
    error, log_error = (jnp.where(known, own - true, 0) for own, true in (depths, logs))

    def berhu() -> Array:
        largest = jax.lax.pmax(jax.lax.stop_gradient(jnp.abs(error).max()), BATCH_AXIS)
        return reverse_huber(error, known, largest / 5)

    kinds = {
        "l1": lambda: l1(error, known),
        "reverse_huber": berhu,
        "log": lambda: l1(log_error, known),
    }
    terms = {"depth": choose(kinds, config.loss.kind, "loss.kind")()}
    if config.loss.gradient_weight:
        edges = gradient_matching(log_error, known)
        terms["gradients"] = config.loss.gradient_weight * edges
    contrast = jnp.log(jnp.maximum(output, NEAREST)).std((1, 2)).mean()
    snapshot = {"image": batch["image"][0], "depth": depths[0][0], "truth": (depths[1] * known)[0]}
    forward = {"image": to_float(batch["image"]), "known": known}
    forward |= {"depth": jnp.maximum(depths[0], NEAREST), "true_depth": depths[1]}
    return Loss(terms, {"depth_contrast": contrast}, snapshot, forward=forward)


def _draw(arrays: dict[str, np.ndarray]) -> dict[str, images.Rgb]:
    nearest = pictures.near_depth(arrays["truth"])
    maps = {name: pictures.colour_depth(arrays[name], nearest) for name in ("depth", "truth")}
    return {"image": arrays["image"], **maps}


def l1(error: Maps, known: Known) -> Scalar:
    """The mean absolute error."""
    return safe.masked_mean(safe.absolute(error), known).mean()


def reverse_huber(error: Maps, known: Known, threshold: ScalarLike) -> Scalar:
    """Absolute up to `threshold`, and quadratic beyond."""
    size, threshold = safe.absolute(error), jnp.maximum(threshold, 1e-6)
    quadratic = (error**2 + threshold**2) / (2 * threshold)
    return safe.masked_mean(jnp.where(size <= threshold, size, quadratic), known).mean()


def gradient_matching(error: Maps, known: Known, strides: tuple[int, ...] = (2, 8)) -> Scalar:
    """How much the error changes between pixels, which is least where edges are right."""
    total = jnp.zeros(())
    for stride in strides:
        coarse, valid = error[:, ::stride, ::stride], known[:, ::stride, ::stride]
        total += l1(coarse[:, 1:] - coarse[:, :-1], valid[:, 1:] & valid[:, :-1])
        total += l1(coarse[..., 1:] - coarse[..., :-1], valid[..., 1:] & valid[..., :-1])
    return total / len(strides)
