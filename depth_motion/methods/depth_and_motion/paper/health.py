"""What shows that the paper's recipe has not learned, beyond what both recipes watch."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar

from depth_motion.geometry.warp import Warp
from depth_motion.losses import consistency
from depth_motion.methods.depth_and_motion import common
from depth_motion.methods.depth_and_motion.common import opposite
from depth_motion.methods.depth_and_motion.paper.loss import Scene
from depth_motion.ops.safe import EPSILON

# After a bad start, depth is flat but for a strip that keeps its contrast up, or else the camera
# stands still or drives backwards, and warping explains nothing.
FLOORS = common.FLOORS | {"depth_spread": 0.1, "warp_gain": 0.1}


def signs_of_learning(
    scene: Scene, warp: Warp, warped: Float[Array, "n h w 3"]
) -> dict[str, Scalar]:
    """The interquartile range of log depth, and the share of the frames' difference explained."""
    _, height, width = scene.depth.shape
    grid = jnp.log(scene.depth[:, :: height // 16, :: width // 32]).reshape(len(warped), -1)
    lower, upper = jnp.quantile(jax.lax.stop_gradient(grid), jnp.array([0.25, 0.75]), axis=1)
    after, before = (
        consistency.rgb(scene.image, other, warp.in_view)
        for other in (warped, opposite(scene.image))
    )
    return {"depth_spread": (upper - lower).mean(), "warp_gain": 1 - after / (before + EPSILON)}
