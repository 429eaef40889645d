"""The stereo method of Žbontar and LeCun 2016: from a cost volume to a disparity map."""

import dataclasses

import jax.numpy as jnp
from jaxtyping import Array, Real

from depth_motion.methods.stereo_matching import refinement
from depth_motion.methods.stereo_matching.aggregation import aggregate
from depth_motion.methods.stereo_matching.costs import Grey, Volume
from depth_motion.methods.stereo_matching.refinement import Disparity, Mask
from depth_motion.methods.stereo_matching.sgm import Penalties, semi_global
from depth_motion.ops.shift import seen_from_right


@dataclasses.dataclass(frozen=True)
class Constants:
    """Intensities are standardised. `Penalties` explains the first six."""

    p1: float
    p2: float
    q1: float
    q2: float
    v: float
    edge: float
    blur_sigma: float
    blur_threshold: float
    arm_length: int = 0
    arm_threshold: float = 0.0
    aggregations_before: int = 0  # SGM.
    aggregations_after: int = 0
    interpolate: bool = True  # Whether pixels that fail the left-right check are replaced.
    # If not, SGM runs in 16 bits, and once: the right view's map is read from the left's costs.
    exact: bool = True
    # If set, a match outside the right image has this cost instead of being excluded, so that
    # surfaces run on into the strip that only the left camera sees.
    unseen_cost: float = 0.0


PRESETS = {
    "kitti2012_fast": Constants(4, 55.72, 3, 2.5, 1.5, 0.02, 7.74, 5),
    "kitti2012_accurate": Constants(1.32, 24.25, 3, 2, 2, 0.08, 5.99, 6, 5, 0.13, 2, 0),
    "kitti2015_fast": Constants(2.3, 18.38, 3, 2, 1.25, 0.08, 4.64, 5),
    "kitti2015_accurate": Constants(2.3, 24.25, 3, 2, 1.75, 0.08, 5.99, 5, 5, 0.03, 2, 4),
    "middlebury_fast": Constants(2.3, 24.3, 4, 2, 1.5, 0.08, 6, 2, interpolate=False),
    "middlebury_accurate": Constants(
        1.3, 13.9, 4.5, 2, 2.75, 0.13, 1.67, 2, 14, 0.02, 2, 16, False
    ),
    "census": Constants(4, 128, 3, 3.5, 1.25, 1, 7.74, 6),
    "outdoor": Constants(1.0, 5.0, 1.2, 2, 1.5, 0.08, 1.3, 4, exact=False, unseen_cost=0.4),
    "indoor": Constants(1.3, 4.5, 3, 4, 1.5, 0.12, 1.0, 1, exact=False, unseen_cost=0.28),
}


def match(
    cost: Volume, highest: float, left: Grey, right: Grey, constants: Constants
) -> tuple[Disparity, Mask]:
    """Disparity, and where it passed the left-right check. Costs lie between 0 and `highest`."""
    total = _regularise(cost, highest, left, right, constants)
    disparity, from_right = refinement.winners(total)
    if constants.exact and constants.interpolate:
        # In a mirror, the right view is a left one.
        mirrored = (x[..., ::-1] for x in (seen_from_right(cost, highest), right, left))
        other_cost, other_left, other_right = mirrored
        other = _regularise(other_cost, highest, other_left, other_right, constants)
        from_right = refinement.winners(other)[0][:, ::-1]
    correct, mismatched = refinement.left_right_check(disparity, from_right, cost.shape[1])
    if constants.interpolate:
        disparity = refinement.interpolate(disparity, correct, mismatched)
    smooth = refinement.median_filter(refinement.subpixel(disparity, total))
    if constants.blur_sigma and constants.blur_threshold:
        smooth = refinement.bilateral_filter(smooth, constants.blur_sigma, constants.blur_threshold)
    return smooth, correct


def _regularise(
    cost: Volume, highest: float, left: Grey, right: Grey, constants: Constants
) -> Real[Array, "h d w"]:
    c = constants
    if c.aggregations_before:
        cost = aggregate(cost, left, right, c.arm_length, c.arm_threshold, c.aggregations_before)
    penalties = Penalties(c.p1, c.p2, c.q1, c.q2, c.v, c.edge, c.unseen_cost)
    cost = semi_global(cost, left, right, penalties, highest, c.exact)
    if c.aggregations_after:
        cost = cost.astype(jnp.float32)
        cost = aggregate(cost, left, right, c.arm_length, c.arm_threshold, c.aggregations_after)
    return cost
