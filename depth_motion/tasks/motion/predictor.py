"""Depth, the camera's motion and object motion, between two frames of any size."""

import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from depth_motion.data.pipeline import Example
from depth_motion.errors import UserError
from depth_motion.geometry import two_view
from depth_motion.geometry.scene_flow import with_flows
from depth_motion.geometry.two_view import Measurement
from depth_motion.io.bars import Bars
from depth_motion.io.camera import Camera
from depth_motion.io.images import Rgb
from depth_motion.io.media import Frame
from depth_motion.ops.resize import Size
from depth_motion.tasks.contract import Program
from depth_motion.tasks.depth.framing import Framing
from depth_motion.tasks.depth.predictor import DepthPredictor, Lenslike
from depth_motion.tasks.motion import odometry
from depth_motion.tasks.motion.odometry import Tracked
from depth_motion.tasks.predictor import Picture, read_together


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
        measure: bool = True,
    ) -> Example:
        """Depth, camera motion, object motion and intrinsics of `image`, at its own size.

        With them come "moving", "optical_flow" and "scene_flow", which they imply.
        `intrinsics` are (fx, fy, cx, cy) in pixels, for a model that was trained with given ones.
        `video` is the path of the training video whose camera took the frames, if one did.
        Without `measure`, the camera's motion is the network's, as in an export.
        """
        views = read_together(image, next_image)
        if views[0].shape != views[1].shape:
            raise UserError(f"The frames differ in shape: {views[0].shape} and {views[1].shape}.")
        framing, camera = self._framed(views, self.checked(intrinsics, views[0].shape), bars)
        views = [camera.undistort(view) if camera else view for view in views]
        known = camera and np.float32(camera.intrinsics)
        result = self._in_network(framing, views, known, video, measure)
        return with_flows(self._in_picture(framing, result, known))

    def track(
        self, frames: Iterable[Frame], camera: Camera | None, video: str, bars: Bars
    ) -> Iterator[Tracked]:
        """`motion` for each undistorted frame of a clip, with what its neighbours add."""
        known = np.array(camera.intrinsics, np.float32) if camera else None

        def framed(image: Rgb) -> Framing:
            return Framing.of(image.shape, bars, self.size, self.lenses)

        def motion(image: Rgb, following: Rgb | None) -> Example:
            views = [image, image if following is None else following]
            return self._in_network(framed(image), views, known, video)

        # Metres of another camera are off by one factor, so they too keep the network's scale.
        for own in odometry.track(motion, frames, self.units == "metres"):
            framing = framed(own.frame.image)
            factors = _factors(self._scale(framing, None if known is None else known[0]))
            result = self._in_picture(framing, own.result, known)
            yield own._replace(result=result, world_from_camera=own.world_from_camera * factors)

    def program(self) -> Program:
        """`motion` for export, where the frames are traced and so cannot be measured."""

        def motion(image: Rgb, next_image: Rgb, intrinsics: Any = None) -> Example:
            framing, _ = self._framed([image], None, Bars())
            result = self._in_network(framing, [image, next_image], intrinsics, measure=False)
            return with_flows(self._in_picture(framing, result, intrinsics))

        arrays = {"intrinsics": (4,)} if self.takes_intrinsics else {}
        return Program(motion, ("image", "next_image"), arrays)

    def measured(self, example: Example, margins: Bars = Bars()) -> Sequence[Measurement]:  # noqa: B008
        """There and back, between the black `margins`, on a grid of half the network's size."""
        intrinsics, grid = example["intrinsics"], (self.size[0] // 2, self.size[1] // 2)
        if not self.takes_intrinsics:
            intrinsics = self.run_one(example, only="intrinsics")["intrinsics"]
        image, following = (margins.crop(example[key]) for key in ("image", "next_image"))
        both = two_view.measure(image, following, intrinsics - margins.corner, quick=True)
        half, shares = Bars(*(x // 2 for x in margins)), np.divide(image.shape[:2], self.size)
        inner = half.crop(np.empty(grid)).shape
        return [
            own._replace(
                flow=half.restore(own.flow * np.float32(shares[::-1])),
                weight=half.restore(own.weight),
            )
            for own in (two_view.resized(own, inner) for own in both)
        ]

    def checked(self, intrinsics: Lenslike, size: Size) -> Lenslike:
        """The camera to use. A model either needs one or has learned its own."""
        if intrinsics is None and self.takes_intrinsics:
            intrinsics = self.trained_camera(size)
        if (intrinsics is not None) != self.takes_intrinsics:
            need = "needs" if intrinsics is None else "learned its own, and takes no"
            raise UserError(f"This model {need} intrinsics (fx, fy, cx, cy).")
        return intrinsics

    def _in_network(
        self,
        framing: Framing,
        views: list[Rgb],
        intrinsics: Any,
        video: str = "",
        measure: bool = True,
    ) -> dict[str, Any]:
        """The result in the network's own pixels and units."""
        example = dict(zip(("image", "next_image"), map(framing.place, views), strict=True))
        example["intrinsics"] = framing.to_network(
            framing.guess() if intrinsics is None else intrinsics
        )
        if (number := self._video_number(video)) is not None:
            example["video"] = np.array(number, np.int32)
        if not (measure and self.takes_flow):
            return self.run_one(example) | {"size": self.size}
        both = self.measured(example, framing.margins)
        return self.run_one(example | both[0]._asdict()) | {"size": self.size, "measurements": both}

    def _in_picture(self, framing: Framing, result: Example, intrinsics: Any) -> Example:
        scale = self._scale(framing, None if intrinsics is None else intrinsics[0])
        return {key: x for key, x in result.items() if key not in ("size", "measurements")} | {
            "depth": scale / framing.enlarge(1 / result["depth"]),
            "next_from_current": result["next_from_current"] * _factors(scale),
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


def _factors(scale: Any) -> Any:
    """Multiplying a transform by these scales its translation."""
    return scale * odometry.TRANSLATION + (1 - odometry.TRANSLATION)
