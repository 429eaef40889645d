"""The points of a whole shot. Frames are thinned as it grows, so memory is bounded."""

import numpy as np

from depth_motion.geometry.point_clouds import Colours, Points, point_cloud
from depth_motion.tasks.motion.objects.placement import Transform
from depth_motion.tasks.motion.odometry import Tracked

Cloud = tuple[Points, Colours]

_FRAMES, _POINTS_A_FRAME = 100, 15_000


class Clouds:
    """In the first frame's axes and unit."""

    def __init__(self) -> None:
        self._parts: list[tuple[Cloud, Cloud]] = []
        self._every = 1
        self.poses: list[Transform] = []
        self.times: list[float] = []

    def add(self, tracked: Tracked) -> None:
        """Takes the next frame."""
        self.poses.append(tracked.world_from_camera)
        self.times.append(tracked.frame.time)
        if (len(self.poses) - 1) % self._every:
            return
        result, pose = tracked.result, tracked.world_from_camera
        # The paper's field is nowhere exactly zero.
        moves = np.abs(result["object_motion"]) @ np.ones(3, "f") > 0.002 * result["depth"]

        def cloud(where: np.ndarray) -> Cloud:
            depth, lens = tracked.scale * result["depth"] * where, result["intrinsics"]
            points, colours = point_cloud(tracked.frame.image, depth, lens, _POINTS_A_FRAME)
            return points @ pose[:3, :3].T + pose[:3, 3], colours

        self._parts.append((cloud(~moves), cloud(moves)))
        if len(self._parts) > _FRAMES:
            self._parts, self._every = self._parts[::2], 2 * self._every

    def static(self) -> Cloud:
        """What stands still."""
        points, colours = zip(*(static for static, _ in self._parts), strict=True)
        return np.concatenate(points), np.concatenate(colours)

    def moving(self) -> list[Cloud]:
        """For each frame, what moves in the latest that was kept."""
        return [self._parts[index // self._every][1] for index in range(len(self.poses))]
