"""Correcting a network's depth by what the neighbouring frames show.

Each pixel has a log inverse depth and its information, which is one over its variance. The last
frame's estimate is carried along the flow, so evidence builds up and depth does not flicker.
"""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from depth_motion.geometry import cameras, epipolar, optical_flow
from depth_motion.geometry.two_view import Measurement
from depth_motion.io.images import Map

Intrinsics = Float[np.ndarray, "4"]  # In the pixels of the measurements.

_FLOW_NOISE = 0.07  # In those pixels.
_LEAST, _MOST = 1 / 0.2**2, 1 / 0.07**2  # The information of any estimate; of a triangulation.
_OF_POINT = 1 / 0.03**2  # Which many frames have seen.
_MEMORY = 0.9  # Of the information, from one frame to the next.
_USUAL_MISS = 0.03  # Between two triangulations, squared and times their information.
_BLURS = 12, 4, 1


class Estimate(NamedTuple):
    """On the grid of the measurements."""

    log_inverse: Map
    information: Map


class Memory(NamedTuple):
    """What a frame leaves for the next."""

    fused: Estimate
    back: Measurement  # From the next frame to it.
    travel: float  # The length of that translation.

    def scaled(self, factor: float) -> "Memory":
        """With every length multiplied."""
        fused = self.fused._replace(log_inverse=self.fused.log_inverse - np.float32(np.log(factor)))
        return Memory(fused, self.back, factor * self.travel)


def fuse(
    depth: Map,
    is_static: Map,
    intrinsics: Intrinsics,
    memory: Memory | None,
    measured: tuple[Measurement, Measurement],
    travel: float,
    points: tuple[Float[np.ndarray, "n 2"], Float[np.ndarray, " n"]] | None = None,
) -> tuple[Map, Memory]:
    """The corrected depth. `travel` is the distance to the next frame.

    That is a guess to be corrected, unless bundle adjustment gave it along with some `points`:
    their places as shares of the width and the height, and their depths.
    """
    there, back = measured
    grid = there.weight.shape[::-1]
    own = np.log(cv2.resize(1 / depth, grid, interpolation=cv2.INTER_AREA))
    static = cv2.resize(is_static, grid)
    ahead, others = _triangulated(there, intrinsics, travel, own), []
    if memory:
        # The network's scale wavers, but the same points triangulated twice have one depth.
        behind = _triangulated(memory.back, intrinsics, memory.travel, own)
        weights = static * ahead.information * behind.information
        if weights.mean() > 1:
            if points is None:
                travel *= float(np.exp(_median(ahead.log_inverse - behind.log_inverse, weights)))
                ahead = _triangulated(there, intrinsics, travel, own)
            # Where the two disagree by more than they should, as in a blur, both count for less.
            both = 1 / (1 / (ahead.information + 1e-6) + 1 / (behind.information + 1e-6))
            misses = both * np.square(ahead.log_inverse - behind.log_inverse)
            doubt = max(_median(misses, weights) / _USUAL_MISS, 1)
            ahead, behind = (Estimate(x, information / doubt) for x, information in (ahead, behind))
        others = [_carried(memory, intrinsics), behind]
    others += [_scattered(*points, own)] if points else []
    correction, information = _correction(own, [ahead, *others], static)
    fused = Estimate(own + correction, information + _LEAST)
    return depth / np.exp(cv2.resize(correction, depth.shape[::-1])), Memory(fused, back, travel)


def _triangulated(
    measured: Measurement, intrinsics: Intrinsics, travel: float, expected: Map
) -> Estimate:
    """Where either the flow or the network shows little parallax, the flow says little."""
    if not (travel and measured.direction.any()):
        return Estimate(expected, np.zeros_like(expected))
    rays = cameras.matched_rays(intrinsics[None], measured.flow[None])
    found = epipolar.triangulate(*rays, measured.rotation[None], travel * measured.direction[None])
    parallax, sensitivity = found.parallax[0].clip(1e-6), found.sensitivity[0]
    least = np.minimum(parallax, sensitivity * np.exp(expected)) * intrinsics[0]
    information = measured.weight / (np.square(_FLOW_NOISE / least) + 1 / _MOST)
    return Estimate(np.log(parallax / sensitivity), information)


def _scattered(
    places: Float[np.ndarray, "n 2"], depths: Float[np.ndarray, " n"], own: Map
) -> Estimate:
    log_inverse, information = own.copy(), np.zeros_like(own)
    cells = tuple((places[:, ::-1].clip(0, 0.999) * own.shape).astype(int).T)
    log_inverse[cells], information[cells] = -np.log(depths), _OF_POINT
    return Estimate(log_inverse, information)


def _carried(memory: Memory, intrinsics: Intrinsics) -> Estimate:
    """The earlier frame's estimate, as this one sees it."""
    estimate, back, travel = memory
    flow = back.flow * np.float32(back.weight.shape[::-1])
    # Inverse depth is linear on a plane, so that is what is interpolated.
    maps = np.exp(estimate.log_inverse), estimate.information, np.ones_like(back.weight)
    inverse, information, inside = (optical_flow.pull(own, flow) for own in maps)
    _, ((x,), (y,)) = cameras.matched_rays(intrinsics[None], back.flow[None])
    axis = back.rotation[:, 2]  # This camera's, in the earlier one's frame.
    depth = (axis[0] * x + axis[1] * y + axis[2]) / inverse.clip(1e-9)
    depth -= travel * axis @ back.direction
    # Where flow is not believed, the picture is mostly smooth, and depth still worth keeping.
    kept = _MEMORY * information.clip(0, 3 * _MOST) * back.weight.clip(0.3)
    return Estimate(-np.log(depth.clip(1e-6)), kept * (inside > 0.999) * (depth > 0))


def _correction(own: Map, estimates: list[Estimate], static: Map) -> tuple[Map, Map]:
    """Their mean difference from the network, from coarse to fine; and the information in it."""
    errors = np.array([x.log_inverse - own for x in estimates]).clip(-1.5, 1.5)
    weights = static * np.array([x.information for x in estimates])
    # Where the network is mostly right, a large disagreement is more likely the flow's fault.
    variance = min(max(2.5 * _median(np.abs(errors), weights), 0.02), 0.5) ** 2
    weights /= 1 + errors**2 / (2 * variance)
    sums, correction = ((weights * errors).sum(0), weights.sum(0)), np.zeros_like(own)
    for sigma in _BLURS:  # Where little is known, the coarser level holds.
        total, count = (variance * _blurred(x, sigma) for x in sums)
        correction = (total + correction) / (count + 1)
    return correction, sums[1]


def _blurred(values: Map, sigma: int) -> Map:
    """A wide blur is done on fewer pixels."""
    size = values.shape[::-1]
    small = cv2.resize(
        values, [-(-side // -(-sigma // 3)) for side in size], interpolation=cv2.INTER_AREA
    )
    return cv2.resize(cv2.GaussianBlur(small, (0, 0), sigma * len(small) / len(values)), size)


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    values, weights = values.ravel()[::3], weights.ravel()[::3] + 1e-9  # A third will do.
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
