"""Where a pair of frames cannot be static, and which outlines around those places hold up."""

from collections.abc import Iterator

import cv2
import numpy as np

from depth_motion.io.images import Map
from depth_motion.tasks.motion.objects import segmentation
from depth_motion.tasks.motion.objects.scene import Mask, Scene, advantage
from depth_motion.tasks.motion.objects.segmentation import OVERHANG, Outline

_MOST_SEEDS = 16  # Bounds the time.
_LEAST_AREA = 20
_FLOATING = 1.5  # How much too near a thing must seem, if nothing else shows that it moves.
_HEIGHTS = 0.45, 3.0  # Of things on a road, in camera heights.
_SEED, _CLEAR = 0.2, 0.1  # The advantage over standing still: of a seed, and of a whole thing.
_EXPECTED = 0.22  # How much of that the network's word stands in for: enough for a seed.


def detect(scene: Scene, expected: Map) -> list[Outline]:
    """The largest first. `expected` is 1 where the network says that something moves."""
    evidence, floating = _evidence(scene, [np.inf, _ceiling(scene)])
    seeds = np.maximum(_blurred(evidence) + _EXPECTED * expected, _blurred(floating)) > _SEED
    seeds = cv2.morphologyEx(seeds.view(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5))) > 0
    free, things = np.ones_like(seeds), list[Outline]()
    for _ in range(_MOST_SEEDS):
        if (seed := _largest(seeds)).sum() < _LEAST_AREA:
            break
        count = len(things)
        for thing in segmentation.outline(scene, evidence, seed, free):
            if _moves(scene.cut(window := thing.window), thing, evidence[window], expected[window]):
                things.append(thing)
                free[window] &= ~thing.mask
        if len(things) > count:  # What is left of the seed may be another thing.
            seed &= _grown(~free, 3)
        seeds &= ~seed & free
    return things


def _evidence(scene: Scene, ceilings: list[Map | float]) -> Iterator[Map]:
    """Where flow is off its line, under the ground or over a ceiling, and matches better so."""
    own = _blurred(scene.cost(scene.flow))
    flat = np.inf if scene.camera_height else scene.cost(_homography_flow(scene))
    for ceiling in ceilings:
        static = _blurred(np.minimum(scene.static_cost(ceiling), flat))
        is_off = (scene.miss(scene.static_flow(scene.nearest_static(ceiling))) - 0.5).clip(0, 1)
        yield is_off * scene.sound.clip(0.3) * advantage(own, static)


def _ceiling(scene: Scene) -> Map:
    """What comes towards the camera breaks no rule, but seems to float above the ground."""
    ceiling = _FLOATING * cv2.dilate(scene.predicted, np.ones((5, 5)))
    if not scene.camera_height:
        return ceiling
    # The network may have learned that false depth, so the column's lowest obstacle counts too.
    seen = np.where(scene.trust > 0.3, scene.triangulated, scene.predicted)
    is_raised = _blurred(np.float32(seen > 1.2 * scene.ground)) > 0.7
    feet = (is_raised & np.roll(is_raised, 3, 0)) * scene.ground
    lowest = cv2.dilate(np.maximum.accumulate(feet[::-1])[::-1].copy(), np.ones((1, 9)))
    on_foot = np.where(lowest > 0, _FLOATING * lowest, np.inf)
    return np.where(scene.ground > 0, np.minimum(ceiling, on_foot), np.inf).astype(np.float32)


def _homography_flow(scene: Scene) -> np.ndarray:
    """Of most of the picture. It absorbs a wrong focal length, a zoom and a rolling shutter."""
    pixels, flow = (own[4::8, 4::8].reshape(-1, 2) for own in (scene.pixels, scene.flow))
    matrix, _ = cv2.findHomography(pixels, pixels + flow, cv2.USAC_MAGSAC, 0.5)
    matrix = np.eye(3) if matrix is None else matrix
    return cv2.perspectiveTransform(scene.pixels, matrix) - scene.pixels


def _moves(scene: Scene, thing: Outline, evidence: Map, expected: Map) -> bool:
    """Whether the whole thing matches clearly better than under any way of standing still."""
    mask = thing.mask
    stands = segmentation.standing(mask, scene.predicted, scene.ground)
    is_expected = float(expected[mask].mean())
    if mask.sum() < _LEAST_AREA or not _fits_the_road(scene, mask, stands, is_expected > 0.5):
        return False
    cost = min(scene.cost(flow)[mask].mean() for flow in (thing.flow, scene.flow))

    def saving(ceiling: float) -> float:
        depths: list[Map | float] = [scene.nearest_static(ceiling)]
        for factor in (0.83, 0.91, 1.0, 1.1, 1.21):
            depths += [np.minimum(factor * scene.predicted, ceiling), factor * stands]
        return advantage(cost, min(scene.cost(scene.static_flow(x))[mask].mean() for x in depths))

    needed = _CLEAR - _EXPECTED * is_expected
    if evidence[mask].clip(0).mean() > needed and saving(np.inf) > needed:
        return True
    return _floats(scene, mask, stands) and saving(OVERHANG * stands) > 2 * _CLEAR


def _fits_the_road(scene: Scene, mask: Mask, stands: float, is_expected: bool) -> bool:
    """Reflections in windows do not stand on it, and shadows and mismatched asphalt lie flat."""
    if not scene.camera_height:
        return True
    rows = np.cumsum(mask.any(1))
    height = rows[-1] / (stands * scene.camera_height)
    upper = mask & (rows <= rows[-1] / 2 + 1)[:, None]
    rises = np.median(scene.predicted[upper] - 1.15 * scene.ground[upper]) > 0
    is_on_it = scene.ground[segmentation.foot(mask)[0]].max() > 0.3 * stands
    return _HEIGHTS[0] < height < _HEIGHTS[1] and is_on_it and bool(rises or is_expected)


def _floats(scene: Scene, mask: Mask, stands: float) -> bool:
    """A static thing that only overhangs its foot is joined to something that is as near."""
    seems = np.median(scene.triangulated[mask])
    around = scene.triangulated[_grown(mask, 7) & ~_grown(mask, 3)]
    is_joined = np.sum(np.abs(around - seems) < 0.2 * seems) >= len(around) / 4
    return seems > _FLOATING * stands and scene.sound[mask].mean() > 0.5 and not is_joined


def _largest(mask: Mask) -> Mask:
    _, parts, facts, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return parts == 1 + facts[1:, cv2.CC_STAT_AREA].argmax() if mask.any() else mask


def _grown(mask: Mask, pixels: int) -> Mask:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * pixels + 1,) * 2)) > 0


def _blurred(values: Map) -> Map:
    return cv2.blur(values, (3, 3))
