"""Depth, the camera's motion and object motion, between two frames of any size."""

import itertools
import operator
from pathlib import Path
from typing import Any

import numpy as np

from depth_motion.data.pipeline import Example
from depth_motion.errors import UserError
from depth_motion.io.bars import Bars
from depth_motion.io.images import Rgb
from depth_motion.tasks.contract import Program
from depth_motion.tasks.depth.framing import Framing
from depth_motion.tasks.depth.predictor import DepthPredictor, Lenslike
from depth_motion.tasks.predictor import Picture, read_together

_TRANSLATION = np.pad(np.ones((3, 1), np.float32), ((0, 1), (3, 0)))  # Its place in a transform.


class MotionPredictor(DepthPredictor):
    gives = "depth and motion from video"

    @property
    def takes_intrinsics(self) -> bool:
        """Otherwise it has learned its own."""
        return self.config.model.intrinsics == "given"

    def motion(
        self,
        image: Picture,
        next_image: Picture,
        intrinsics: Lenslike = None,
        video: str = "",
        *,
        bars: Bars | None = None,
    ) -> Example:
        """Depth, camera motion, object motion and intrinsics of `image`, at its own size.

        `intrinsics` are (fx, fy, cx, cy) in pixels, for a model that was trained with given ones.
        `video` is the path of the training video whose camera took the frames, if one did.
        """
        views = read_together(image, next_image)
        if views[0].shape != views[1].shape:
            raise UserError(f"The frames differ in shape: {views[0].shape} and {views[1].shape}.")
        if intrinsics is None and self.takes_intrinsics:
            intrinsics = self.trained_camera(views[0].shape)
        if (intrinsics is not None) != self.takes_intrinsics:
            need = "needs" if intrinsics is None else "learned its own, and takes no"
            raise UserError(f"This model {need} intrinsics (fx, fy, cx, cy).")
        framing, camera = self._framed(views, intrinsics, bars)
        views = [camera.undistort(view) if camera else view for view in views]
        return self._motion(framing, views, camera and np.float32(camera.intrinsics), video)

    def program(self) -> Program:
        """`motion` for export, where the intrinsics are traced and so cannot be checked."""

        def motion(image: Rgb, next_image: Rgb, intrinsics: Any = None) -> Example:
            framing, _ = self._framed([image], None, Bars())
            return self._motion(framing, [image, next_image], intrinsics)

        arrays = {"intrinsics": (4,)} if self.takes_intrinsics else {}
        return Program(motion, ("image", "next_image"), arrays)

    def _motion(
        self, framing: Framing, views: list[Rgb], intrinsics: Any, video: str = ""
    ) -> Example:
        example = dict(zip(("image", "next_image"), map(framing.place, views), strict=True))
        camera = framing.guess() if intrinsics is None else intrinsics
        example["intrinsics"] = framing.to_network(camera)
        if (number := self._video_number(video)) is not None:
            example["video"] = np.array(number, np.int32)
        result = self.run_one(example)
        scale = self._scale(framing, None if intrinsics is None else intrinsics[0])
        factors = scale * _TRANSLATION + (1 - _TRANSLATION)
        return result | {
            "depth": scale / framing.enlarge(1 / result["depth"]),
            "next_from_current": result["next_from_current"] * factors,
            "object_motion": framing.enlarge(scale * result["object_motion"]),
            "intrinsics": framing.to_picture(result["intrinsics"]),
        }

    def _video_number(self, video: str) -> int | None:
        """Of the one training video whose name shares most of its end with this path."""

        def shared(name: str) -> int:
            ends = (Path(own).parts[::-1] for own in (name, video))
            return len(list(itertools.takewhile(bool, map(operator.eq, *ends))))

        counts = list(map(shared, self.videos))
        best = max(counts, default=0)
        return counts.index(best) if best and counts.count(best) == 1 else None
