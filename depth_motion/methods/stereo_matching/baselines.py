"""The classical matchers, as a model without parameters."""

from ml_collections import ConfigDict

from depth_motion.errors import choose
from depth_motion.methods.contract import Batch, Model, Params
from depth_motion.methods.stereo_matching import common
from depth_motion.stereo import chain, classical, costs
from depth_motion.stereo.costs import Grey
from depth_motion.stereo.refinement import Disparity, Mask


def build(config: ConfigDict) -> Model:
    """Binds the config."""
    constants = common.constants(config.stereo)

    def census(left: Grey, right: Grey, count: int) -> tuple[Disparity, Mask]:
        cost = costs.census(left, right, count)
        return chain.match(cost, costs.CENSUS_BITS, left, right, constants)

    match = choose(classical.MATCHERS | {"census": census}, config.model.matcher, "model.matcher")

    def predict(params: Params, batch: Batch) -> Batch:
        return common.predict(match, batch, standardised=match is census, volumes=3)

    return Model(task="disparity", units="pixels", predict=predict)
