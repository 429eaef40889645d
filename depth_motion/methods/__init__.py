"""The methods, by the name that `config.method` gives."""

from collections.abc import Callable

from ml_collections import ConfigDict

from depth_motion.errors import UserError, choose
from depth_motion.methods.contract import Method, Model
from depth_motion.methods.depth_and_motion import paper, recipe
from depth_motion.methods.stereo_matching import baselines, mc_cnn
from depth_motion.methods.supervised_depth import paper as supervised_paper
from depth_motion.methods.supervised_depth import recipe as supervised_recipe
from depth_motion.methods.terms import with_own_terms
from depth_motion.methods.view_synthesis import paper as view_paper
from depth_motion.methods.view_synthesis import recipe as view_recipe

METHODS: dict[str, Callable[[ConfigDict], Model]] = {
    "depth_and_motion": recipe.build,
    "depth_and_motion_paper": paper.build,
    "stereo_matching": mc_cnn.build,
    "stereo_baseline": baselines.build,
    "view_synthesis": view_recipe.build,
    "view_synthesis_paper": view_paper.build,
    "supervised_depth": supervised_recipe.build,
    "supervised_depth_paper": supervised_paper.build,
}


def build_model(config: ConfigDict) -> Model:
    """What the config names, with its settings bound."""
    return choose(METHODS, config.method, "method")(config)


def build(config: ConfigDict) -> Method:
    """The same, where it has to be something that learns, with any loss terms of the user's."""
    method = build_model(config)
    if not isinstance(method, Method):
        raise UserError(
            f"{config.method} needs no training. Pass its --config to run_eval.py or "
            "run_predict.py instead."
        )
    return with_own_terms(method, config)
