"""Giving each moving thing the depth of the place where it stands, and one velocity."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from depth_motion.geometry import two_view
from depth_motion.io.images import Map
from depth_motion.tasks.motion.objects import segmentation
from depth_motion.tasks.motion.objects.scene import Mask, Scene, level_ground
from depth_motion.tasks.motion.objects.segmentation import Outline

Transform = Float[np.ndarray, "4 4"]
Field = Float[np.ndarray, "h w 3"]


class Things(NamedTuple):
    """What moves in a frame, at the size of its flow."""

    scene: Scene
    outlines: Sequence[Outline]
    intrinsics: Float[np.ndarray, "4"]
    pitch: float | None  # Of the camera, if it is known to look along a road.

    @property
    def moving(self) -> Mask:
        moving = np.zeros(self.scene.sound.shape, bool)
        for thing in self.outlines:
            moving[thing.window] |= thing.mask
        return moving

    def placed(self, depth: Map, step: Transform) -> tuple[Map, Field]:
        """A depth map of any size with the things in it, and their motion in its unit."""
        depth, field = depth.copy(), np.zeros((*depth.shape, 3), np.float32)
        if not self.outlines:
            return depth, field
        size = self.scene.sound.shape
        inverse = cv2.resize(1 / depth, size[::-1], interpolation=cv2.INTER_AREA)
        direction = two_view.pose_of(step)[1].astype(np.float32)
        ground, _ = level_ground(inverse, self.intrinsics, direction, self.pitch)
        for thing in self.outlines:
            distance = 1 / segmentation.standing(
                thing.mask, inverse[thing.window], ground[thing.window]
            )
            whole = np.zeros(size, np.uint8)
            whole[thing.window] = 255 * thing.mask
            pixels = np.nonzero(cv2.resize(whole, depth.shape[::-1]) > 127)
            depth[pixels], field[pixels] = distance, self._velocity(thing, distance, step)
        return depth, field

    def _velocity(self, thing: Outline, distance: float, step: Transform) -> Float[np.ndarray, "3"]:
        """The translation that brings the thing's points onto their matches' rays."""
        scene, mask = self.scene.cut(thing.window), thing.mask
        focal, centre = np.split(self.intrinsics.astype(float), 2)
        rays, matches = ((scene.pixels + own - centre)[mask] / focal for own in (0, scene.flow))
        points = distance * np.c_[rays, np.ones(len(rays))] @ step[:3, :3].T + step[:3, 3]
        weights = (scene.trust / (1 + scene.miss(thing.flow) ** 2) ** 2)[mask] + 1e-6
        jacobian = np.dstack([np.tile(np.eye(2), (len(rays), 1, 1)), -matches])
        errors = matches * points[:, 2:] - points[:, :2]
        # On a road, things do not climb. A small one says little of its approach.
        priors = np.diag([1e-6, 0.3 * weights.sum() * bool(scene.camera_height) + 1e-6, 1e-4])
        weighted = (weights[:, None, None] * jacobian).reshape(-1, 3).T
        return np.linalg.solve(
            weighted @ jacobian.reshape(-1, 3) + priors, weighted @ errors.ravel()
        )
