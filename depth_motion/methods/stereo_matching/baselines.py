"""The classical matchers, as a model without parameters."""

from functools import partial

import jax
import numpy as np
from ml_collections import ConfigDict

from depth_motion.errors import one_of
from depth_motion.methods.contract import Batch, Model, Params
from depth_motion.methods.stereo_matching import common
from depth_motion.ops.holes import fill_from_background
from depth_motion.stereo import chain, classical, costs
from depth_motion.stereo.costs import Grey
from depth_motion.stereo.refinement import Disparity, Mask

_fill = jax.jit(fill_from_background)


def build(config: ConfigDict) -> Model:
    """Binds the config."""
    constants = common.constants(config.stereo)

    def census(left: Grey, right: Grey, count: int) -> tuple[Disparity, Mask]:
        cost = costs.census(left, right, count)
        return chain.match(cost, costs.CENSUS_BITS, left, right, constants)

    name, matchers = config.model.matcher, classical.MATCHERS | {"census": census}
    one_of([*classical.OPENCV_MATCHERS, *matchers], name, "model.matcher")
    if name in classical.OPENCV_MATCHERS:
        on_host = partial(_opencv, name)
        return Model(task="disparity", units="pixels", predict=on_host, traceable=False)

    def predict(params: Params, batch: Batch) -> Batch:
        return common.predict(matchers[name], batch, standardised=name == "census", volumes=4)

    return Model(task="disparity", units="pixels", predict=predict)


def _opencv(name: str, params: Params, batch: Batch) -> Batch:
    """OpenCV compiles nothing, so it gets each pair without its padding."""
    matcher = classical.OPENCV_MATCHERS[name](-(-batch["disparities"].shape[-1] // 16) * 16)
    disparity = np.full(batch["left"].shape, -1, np.float32)
    for n, (height, width) in enumerate(batch["filled"].astype(int)):
        own = np.s_[n, :height, :width]
        disparity[own] = classical.run_opencv(matcher, batch["left"][own], batch["right"][own])
    valid = np.stack([classical.in_both_views(own) for own in disparity])
    return {"disparity": _fill(disparity, disparity >= 0).clip(0), "valid": valid}
