"""A matched pair of frames, and the flow that its pixels would have if they stood still."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from depth_motion.geometry import cameras, epipolar, optical_flow
from depth_motion.geometry.ground import fit_ground, road_pitch
from depth_motion.geometry.optical_flow import Flow
from depth_motion.geometry.two_view import Matches, Measurement
from depth_motion.io.camera import lens_matrix
from depth_motion.io.images import Luma, Map, Rgb

Mask = Bool[np.ndarray, "h w"]
Window = tuple[slice, slice]

_NOISE = 3.0  # Of the matching cost, in grey levels.
_GROUND_SLACK = 0.65  # Real roads dip, so a static point may have this share of a plane's parallax.
_ROUGHEST_GROUND = 0.08  # The median relative distance from a plane that is still taken for one.


class Scene(NamedTuple):
    """Maps of one size, so that all can be cut to a window. Lengths are in the depth's unit."""

    colours: UInt8[np.ndarray, "h w 3"]
    detail: Map  # The frame without its shading.
    pixels: Flow  # Each one's column and row.
    flow: Flow
    sound: Map  # Where the flow there and back agree.
    trust: Map  # And where it has texture too.
    tolerance: Map  # Pixels by which the flow may be off.
    turned: Float[np.ndarray, "h w 3"]  # Each pixel at infinity in the next frame, homogeneous.
    predicted: Map  # The network's inverse depth.
    triangulated: Map  # The inverse depth that the flow shows, were the pixel static.
    ground: Map  # Its inverse depth. It is 0 above the horizon, and where there is none.
    next_detail: Map  # It and the rest are never cut.
    travel: Float[np.ndarray, "3"]  # The translation, in homogeneous pixels.
    camera_height: float  # Above the ground, times the focal length. It is 0 with no ground.
    bounds: tuple[float, float] = 0.0, np.inf  # Of the inverse depth of anything static.

    def cut(self, window: Window) -> "Scene":
        names = self._fields[: self._fields.index("next_detail")]
        return self._replace(**{name: getattr(self, name)[window] for name in names})

    def within(self, least: float, most: float) -> "Scene":
        """A network that was fitted to the clip has learned the false depth of what moves."""
        return self._replace(predicted=self.predicted.clip(least, most), bounds=(least, most))

    def static_flow(self, inverse_depth: Map | float) -> Flow:
        x, y, z = (self.turned[..., i] + inverse_depth * self.travel[i] for i in range(3))
        z = z.clip(1e-3)
        return cv2.merge([x / z, y / z]) - self.pixels

    def nearest_static(self, ceiling: Map | float = np.inf) -> Map:
        """The inverse depth that best explains the flow, from the ground up to a `ceiling`."""
        floor = _GROUND_SLACK * self.ground
        return np.maximum(np.minimum(self.triangulated.clip(*self.bounds), ceiling), floor)

    def cost(self, flow: Flow) -> Map:
        """How badly each pixel's surroundings match the next frame under that flow."""
        seen = cv2.remap(
            self.next_detail, self.pixels + flow, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
        )
        return cv2.blur(cv2.absdiff(self.detail, seen), (3, 3))

    def static_cost(self, ceiling: Map | float = np.inf) -> Map:
        """Where the flow has failed, the network's depth may still explain the pixels."""
        depths = self.nearest_static(ceiling), np.minimum(self.predicted, ceiling)
        return np.minimum(*(self.cost(self.static_flow(own)) for own in depths))

    def miss(self, flow: Flow) -> Map:
        """The distance from the measured flow, in tolerances."""
        return length(self.flow - flow) / self.tolerance


def describe(
    image: Rgb,
    matches: Matches,
    pose: Measurement,
    travel: float,
    intrinsics: Float[np.ndarray, "4"],
    inverse_depth: Map,
    pitch: float | None,
) -> Scene:
    """All at the size of the matches. With no `pitch` of a road, one is looked for."""
    greys, (flow, _), (sound, _) = matches
    size, camera = sound.shape, np.float32(intrinsics)[None]
    rotation, translation = pose.rotation, np.float32(travel) * pose.direction
    rays = cameras.matched_rays(camera, (flow / np.float32(size[::-1]))[None])
    found = epipolar.triangulate(*rays, rotation[None], translation[None])
    triangulated = (found.parallax / found.sensitivity)[0] if translation.any() else inverse_depth
    lens = lens_matrix(intrinsics).astype(np.float32)
    pixels = np.indices(size[::-1], np.float32).T.copy()
    ground, height = level_ground(inverse_depth, camera[0], pose.direction, pitch)
    return Scene(
        colours=cv2.LUT(image, np.uint8(np.sqrt(255 * np.arange(256)))),  # So that shade counts.
        detail=_detail(greys[0]),
        pixels=pixels,
        flow=flow,
        sound=sound,
        trust=sound * optical_flow.textured(cv2.magnitude(*optical_flow.gradient(greys[0]))),
        tolerance=0.35 + 0.03 * length(flow),
        turned=cv2.transform(pixels, lens @ rotation @ np.linalg.inv(lens)),
        predicted=inverse_depth,
        triangulated=triangulated,
        ground=ground,
        next_detail=_detail(greys[1]),
        travel=lens @ translation,
        camera_height=height * float(intrinsics[1]),
    )


def level_ground(
    inverse_depth: Map,
    intrinsics: Float[np.ndarray, "4"],
    direction: Float[np.ndarray, "3"],
    pitch: float | None,
) -> tuple[Map, float]:
    """Its inverse depth and the camera's height; or zeros, if none is known or travelled along."""
    arguments = intrinsics[None], road_pitch(direction[None], pitch or 0.0)
    (height,), (plane,), (is_road,) = map(np.asarray, fit_ground(inverse_depth[None], *arguments))
    is_near = is_road & (plane > 0.3 * plane.max())
    if not is_near.any():
        return np.zeros_like(inverse_depth), 0.0
    roughness = np.median(np.abs(inverse_depth[is_near] / plane[is_near] - 1))
    is_found = abs(direction[2]) > 0.95 and roughness < _ROUGHEST_GROUND
    return (np.float32(plane), float(height)) if is_found or pitch is not None else (0 * plane, 0.0)


def advantage(cost: Any, other: Any) -> Any:
    """Of one explanation over the other: from -1 to 1."""
    return (other - cost) / (other + cost + _NOISE)


def length(flow: Flow) -> Map:
    """Of each vector."""
    return cv2.magnitude(*cv2.split(flow))


def _detail(grey: Luma) -> Map:
    even = 16 * np.sqrt(grey + np.float32(4))  # Noise grows with the root of the light.
    return cv2.GaussianBlur(even, (0, 0), 0.6) - cv2.GaussianBlur(even, (0, 0), 2)
