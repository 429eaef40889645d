"""The methods, by the name that `config.method` gives."""

from collections.abc import Callable

from ml_collections import ConfigDict

from depth_motion.errors import choose
from depth_motion.methods.contract import Method
from depth_motion.methods.depth_and_motion import paper, recipe

METHODS: dict[str, Callable[[ConfigDict], Method]] = {
    "depth_and_motion": recipe.build,
    "depth_and_motion_paper": paper.build,
}


def build(config: ConfigDict) -> Method:
    """The method that the config names, with its settings bound."""
    return choose(METHODS, config.method, "method")(config)
