"""What the learned and the classical matchers share."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Real
from ml_collections import ConfigDict

from depth_motion.compatibility import When
from depth_motion.errors import UserError, choose
from depth_motion.io.images import standardise
from depth_motion.methods.contract import Batch
from depth_motion.methods.stereo_matching import stereo_method, tiling
from depth_motion.methods.stereo_matching.refinement import Mask
from depth_motion.ops.resize import Size

SHARED_FIELDS: dict[str, Any] = {
    "task": "disparity",
    "units": "pixels",
    "may_change": {"stereo": When.ALWAYS, "model.matcher": When.LOADING},
}
_BLOCK = 32


def constants(stereo: ConfigDict) -> stereo_method.Constants:
    """The preset, with whichever of its constants the config sets."""
    preset = choose(stereo_method.PRESETS, stereo.preset, "stereo.preset")
    given = {name: stereo[name] for name in dataclasses.asdict(preset) if stereo[name] is not None}
    for name in given.keys() & {"q1", "q2", "v", "p2"}:
        if given[name] <= 0:
            raise UserError(f"config.stereo.{name} must be above 0; it is {given[name]}.")
    for name in given.keys() & {"arm_length", "aggregations_before", "aggregations_after"}:
        if not isinstance(given[name], int) or given[name] > 100:
            raise UserError(f"config.stereo.{name} takes a whole number up to 100.")
    return dataclasses.replace(preset, **given)


def predict(
    match: tiling.Matcher, batch: Batch, standardised: bool = True, volumes: int = 1
) -> Batch:
    """Matches each pair. `volumes` is the matcher's memory, relative to the default's."""
    count = batch["disparities"].shape[-1]  # A shape, because it must be known when compiling.

    def pair(example: Batch) -> Batch:
        left, right = (example[side].astype(jnp.float32) for side in ("left", "right"))
        if standardised:
            own = _measured(left.shape, example.get("filled", jnp.array(left.shape)))
            left, right = standardise(left, own), standardise(right, own)
        disparity, valid = tiling.in_tiles(match, left, right, count, tiling.MAX_VOLUME // volumes)
        return {"disparity": disparity, "valid": valid}

    return lax.map(pair, batch)


def _measured(size: Size, filled: Real[Array, "2"]) -> Mask:
    """The blocks of pixels that hold the pair, so that wider padding leaves its mean alone."""
    rows, columns = (np.arange(side) // _BLOCK * _BLOCK for side in size)
    return (filled[0] > rows[:, None]) & (filled[1] > columns)
