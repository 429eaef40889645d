"""Measuring a pair of frames around the network: its flow and pose before, what moves after."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from jaxtyping import Float

from depth_motion.data.pipeline import Example
from depth_motion.data.transforms import resize_image
from depth_motion.geometry import cameras, two_view
from depth_motion.geometry.scene_flow import is_moving
from depth_motion.geometry.two_view import Measurement
from depth_motion.io.bars import Bars
from depth_motion.io.images import Map, Rgb
from depth_motion.tasks.depth.framing import Framing
from depth_motion.tasks.motion.objects import detection
from depth_motion.tasks.motion.objects.placement import Things
from depth_motion.tasks.motion.objects.scene import describe
from depth_motion.tasks.motion.odometry import Anchor, Pair
from depth_motion.tasks.processing import resize_map

_ZOOM = 2.0  # Of the flow over the network's input, at most. A cyclist is a few pixels wide.
_BEYOND = 0.7, 2.0  # By which static things may lie outside the tracked range of inverse depth.


def measure_pair(
    network: Callable[[Measurement], Example],
    framing: Framing,
    views: Sequence[Rgb],
    intrinsics: Float[np.ndarray, "4"],
    anchor: Anchor | None,
    finds_things: bool,
    pitch: float | None,
) -> Pair:
    """`intrinsics` are in the network's pixels, and `pitch` is known if there is a road."""
    size = two_view.flow_size(framing.inner, _ZOOM)
    image, following = (resize_image(framing.bars.crop(view), size) for view in views)
    camera = cameras.resize_intrinsics(intrinsics - framing.margins.corner, framing.inner, size)
    matches = two_view.match(image, following, quick=True)
    both = two_view.from_matches(matches, camera, anchor and two_view.pose_of(anchor.step))
    there, back = (_on_grid(own, framing) for own in both)
    result, things = network(there) | {"intrinsics": intrinsics}, None

    def at_size(values: Map) -> Map:
        return resize_map(framing.unpad(values), size)

    moving = np.zeros(size, np.float32)
    if finds_things:
        travel = float(np.linalg.norm(result["next_from_current"][:3, 3]))
        inverse_depth = at_size(1 / result["depth"])
        scene = describe(image, matches, there, travel, camera, inverse_depth, pitch)
        if anchor and (adjusted := np.linalg.norm(anchor.step[:3, 3])) and travel:
            scene = scene.within(*(anchor.extent * adjusted / travel * _BEYOND).tolist())
        expected = at_size(np.float32(is_moving(result["object_motion"])))
        outlines = detection.detect(scene, expected) if there.is_known else []
        things = Things(scene, outlines, camera, pitch)
        moving[things.moving] = 1
    margins, inner = _grid(framing)
    moving = margins.restore(
        cv2.resize(moving, inner[::-1], interpolation=cv2.INTER_AREA).clip(0, 1)
    )
    return Pair(result, framing.network, (there, back), moving, things, anchor)


def _grid(framing: Framing) -> tuple[Bars, tuple[int, ...]]:
    """At half the network's size: the black margins, and what lies between them."""
    margins = Bars(*(x // 2 for x in framing.margins))
    return margins, margins.crop(np.empty([side // 2 for side in framing.network])).shape


def _on_grid(measured: Measurement, framing: Framing) -> Measurement:
    margins, inner = _grid(framing)
    own, shares = two_view.resized(measured, inner), np.divide(framing.inner, framing.network)
    flow = margins.restore(own.flow * np.float32(shares[::-1]))
    return own._replace(flow=flow, weight=margins.restore(own.weight))
