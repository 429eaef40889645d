"""Growing a patch that cannot be static into the outline of the thing that it belongs to."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Int

from depth_motion.geometry.optical_flow import Flow
from depth_motion.io.images import Map
from depth_motion.ops.graph_cut import graph_cut
from depth_motion.tasks.motion.objects.scene import Mask, Scene, Window, advantage

OVERHANG = 1.3  # How much nearer than its foot a static thing may be.
_NARROWEST = 5  # Columns of a thing that is told from its neighbour.
_LEVELS = 11  # Of each colour, in the histograms.
# What the other cues count beside the matching cost, whose advantage is at most 1.
_FLOW, _PRIOR, _COLOUR, _UPRIGHT, _PARTING = 0.3, 0.3, 0.5, 0.25, 2.0
_SUREST = 0.35  # An edge lends its flow to the smooth road beside it, so no pixel's word is final.


class Outline(NamedTuple):
    """A thing, within a window of the frame."""

    window: Window
    mask: Mask
    flow: Flow  # As one body.


def outline(scene: Scene, evidence: Map, seed: Mask, free: Mask) -> list[Outline]:
    """Alternates between the thing's flow and its pixels, which are among the `free` ones."""
    mask = seed
    for turn in range(2):
        own = scene.cut(window := _around(mask))
        flow = _affine_flow(own, mask[window], evidence[window])
        gain = _motion_gain(own, mask[window], evidence[window], flow)
        if turn:  # The seed's own colours are those of a few edges.
            gain += _COLOUR * _colour_gain(own, mask[window])
        # In doubt a pixel is static, and the more so the further off it lies.
        gain -= 0.05 + 0.6 * _distance(~mask[window]) / max(gain.shape) + ~free[window]
        inside = _joined_to(graph_cut(gain, *_parting_costs(own)), seed[window]) & free[window]
        if not inside.any():
            return []
        mask = np.zeros_like(seed)
        mask[window] = inside
    parts = _by_feet(_upright_part(inside), own.ground) if scene.camera_height else [inside]
    return [Outline(window, part, _affine_flow(own, part, evidence[window])) for part in parts]


def foot(mask: Mask) -> tuple[int, Int[np.ndarray, " columns"]]:
    """The row under a thing, or the last if it is cut off; and its columns."""
    (columns,) = mask.any(0).nonzero()
    beneath = len(mask) - mask[::-1, columns].argmax(0)
    return min(int(np.quantile(beneath, 0.8)), len(mask) - 1), columns


def standing(mask: Mask, inverse_depth: Map, ground: Map) -> float:
    """The inverse depth of the place where a thing stands."""
    row, columns = foot(mask)
    beneath, plane = (float(np.median(own[row, columns])) for own in (inverse_depth, ground))
    if row == len(mask) - 1:
        return max(plane, float(np.median(inverse_depth[mask])))
    # A network blurs a thing into the road under it, so the plane counts until the land rises.
    return max(plane, beneath / 1.2) if ground.any() else beneath


def _around(mask: Mask) -> Window:
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    margin = int(0.6 * max(width, height)) + 6  # More of it above, since evidence lies low.
    rows = slice(max(top - 3 * margin // 2, 0), top + height + margin // 2)
    return rows, slice(max(left - margin, 0), left + width + margin)


def _affine_flow(scene: Scene, mask: Mask, evidence: Map) -> Flow:
    """A robust fit, on top of the flow of the camera's rotation."""
    turning, centred = scene.static_flow(0.0), (scene.pixels - scene.pixels[mask].mean(0)) / 10
    terms = np.dstack([np.ones_like(evidence), centred])
    inputs, flows = terms[mask], (scene.flow - turning)[mask]
    trust = (scene.trust * (evidence.clip(0) + 0.1))[mask] + 1e-4
    fit = np.zeros((3, 2))
    fit[0] = np.quantile(flows, 0.5, axis=0, weights=trust, method="inverted_cdf")
    for slack in (2, 1, 0.5, 0.3):
        weighted = inputs.T * (trust / (1 + np.square((flows - inputs @ fit) / slack).sum(1)))
        fit = np.linalg.solve(weighted @ inputs + np.diag([1e-6, 0.3, 0.3]), weighted @ flows)
    return turning + terms @ fit.astype(np.float32)


def _motion_gain(scene: Scene, mask: Mask, evidence: Map, flow: Flow) -> Map:
    """How much better each pixel is explained by the thing's flow than by standing still."""
    stands = standing(mask, scene.predicted, scene.ground)
    floor = scene.ground if scene.camera_height else scene.predicted
    ceiling = np.maximum(OVERHANG * stands, 1.2 * floor)
    cost, miss = scene.cost(flow), scene.miss(flow)
    gain = advantage(cost, scene.static_cost(ceiling))
    # Limbs have a flow of their own. On a road, so has the next vehicle.
    is_limb = (evidence > 0.15) & ((miss < 6) | (not scene.camera_height))
    gain = np.where(is_limb, np.maximum(gain, evidence), gain)
    near_predicted = scene.triangulated.clip(scene.predicted / 1.4, scene.predicted * 1.4)
    gain += _PRIOR * advantage(cost, scene.cost(scene.static_flow(near_predicted)))
    static_miss = scene.miss(scene.static_flow(scene.nearest_static(ceiling)))
    gain += _FLOW * scene.sound * (static_miss.clip(0, 2) - miss.clip(0, 2)) / 2
    gain = np.minimum(gain, _SUREST)
    if scene.camera_height:
        # Above the horizon, a thing that keeps pace could be a far wall. But it stands upright.
        heights = (foot(mask)[0] - np.arange(len(mask)))[:, None] / (stands * scene.camera_height)
        is_above = (heights > 0) & (heights < 1.3) & (mask.sum(0) > 0.4 * mask.sum(0).max())
        gain += _UPRIGHT * is_above * scene.sound * (1 - miss).clip(0)
    return gain


def _colour_gain(scene: Scene, mask: Mask) -> Map:
    """From -1 to 1: whether a colour is commoner in the thing's core, or just around it."""
    bins = scene.colours.astype(np.int32) * _LEVELS // 256 @ _LEVELS ** np.arange(3)
    outside = _distance(~mask)
    core, around = (
        np.bincount(bins.ravel(), weights.ravel(), _LEVELS**3) / (weights.sum() + 1e-6)
        for weights in (_distance(mask).clip(0, 6) ** 2, (outside > 1.5) * np.exp(-outside / 10))
    )
    return ((core - around) / (core + around + 1e-3))[bins]


def _parting_costs(scene: Scene) -> list[Map]:
    """Across and down. Outlines are cheap on the picture's edges."""
    colours = scene.colours / np.float32(255)
    steps = (np.square(np.diff(colours, axis=axis)) @ np.ones(3, np.float32) for axis in (1, 0))
    return [_PARTING * (0.1 + np.exp(-step / (2 * step.mean() + 1e-4))) for step in steps]


def _joined_to(mask: Mask, seed: Mask) -> Mask:
    """The parts that hold much of the seed, with their holes filled."""
    count, parts = cv2.connectedComponents(mask.view(np.uint8))
    shares = np.bincount(parts[seed & mask], minlength=count)
    kept = (shares > 0.15 * shares.max())[parts].view(np.uint8)
    outlines, _ = cv2.findContours(kept, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(kept, outlines, -1, (1,), cv2.FILLED) > 0


def _upright_part(mask: Mask) -> Mask:
    """A shadow travels with its owner, but lies flat: its columns reach hardly above the foot."""
    heights = (mask.any(1).nonzero()[0][-1] + 1 - mask.argmax(0)) * mask.any(0)
    return mask & (heights > 0.3 * heights.max())


def _by_feet(mask: Mask, ground: Map) -> list[Mask]:
    """A cyclist before a van may share its flow. But where they meet, the foot jumps."""
    (columns,), areas = mask.any(0).nonzero(), mask.sum(0).cumsum()
    feet = ground[len(mask) - 1 - mask[::-1].argmax(0), 0] + 1e-6
    jumps = {}
    for column in columns[_NARROWEST:-_NARROWEST]:
        left, right = (feet[own] for own in np.split(columns, [np.searchsorted(columns, column)]))
        near = np.log(np.median(left[-_NARROWEST:]) / np.median(right[:_NARROWEST]))
        whole = np.log(np.quantile(left, 0.8) / np.quantile(right, 0.8))
        if 0.2 < areas[column] / areas[-1] < 0.8 and near * whole > 0:
            jumps[column] = min(abs(near), abs(whole)) + abs(near) / 100
    if max(jumps.values(), default=0) < np.log(1.5):
        return [mask]
    is_left = np.arange(mask.shape[1]) < max(jumps, key=jumps.__getitem__)
    return [mask & is_left, mask & ~is_left]


def _distance(mask: Mask) -> Map:
    """Of each of its pixels from the nearest that is not."""
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3).clip(0, max(mask.shape))
