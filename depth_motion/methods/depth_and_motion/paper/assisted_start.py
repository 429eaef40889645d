"""Help for the motion network's first steps, which fades until the model is the published one.

Left alone, it gives both directions of a pair the same motion for hundreds of steps. Depth decays
meanwhile, and the camera ends up standing still or driving backwards. At full weight its colours
are centred and multiplied by 4, and the camera's motion is f(a, b) - f(b, a).

The count is kept with the parameters, so that every checkpoint predicts as it was trained.
"""

import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import ScalarLike

from depth_motion.methods.contract import STATISTICS, Params


def state(steps: int) -> Params:
    """The parameter group of a start that lasts so long."""
    return {STATISTICS: dict.fromkeys(("steps", "steps_left"), jnp.float32(steps))}


def weight(params: Params) -> ScalarLike:
    """1 for the first half of the steps, then falling to 0."""
    if not (count := stop_gradient(params.get(STATISTICS))):
        return 0.0
    return jnp.minimum(2 * count["steps_left"] / jnp.maximum(count["steps"], 1), 1)


def advance(params: Params) -> Params | None:
    """The group's value after one more step."""
    count = params.get(STATISTICS)
    return count and count | {"steps_left": jnp.maximum(count["steps_left"] - 1, 0)}
