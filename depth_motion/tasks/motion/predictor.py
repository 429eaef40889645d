"""Depth, the camera's motion and object motion, between two frames of any size."""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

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
from depth_motion.tasks.motion.measuring import measure_pair
from depth_motion.tasks.motion.objects.placement import Things
from depth_motion.tasks.motion.odometry import Anchor, Pair, Tracked
from depth_motion.tasks.motion.shots import Shot, View, adjust_shots
from depth_motion.tasks.predictor import Picture, read_together
from depth_motion.threads import FEW, in_parallel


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
        Without `measure`, both motions are the network's, as in an export.
        """
        views = read_together(image, next_image)
        if views[0].shape != views[1].shape:
            raise UserError(f"The frames differ in shape: {views[0].shape} and {views[1].shape}.")
        framing, camera = self._framed(views, self.checked(intrinsics, views[0].shape), bars)
        views = [camera.undistort(view) if camera else view for view in views]
        known = camera and np.float32(camera.intrinsics)
        pair = self._pair(framing, views, known, video, measure)
        return with_flows(self._in_picture(framing, pair.result, known, pair.things))

    def track(
        self,
        frames: Callable[[], Iterable[Frame]],
        camera: Camera | None,
        video: str = "",
        bars: Bars = Bars(),  # noqa: B008
        shots: Sequence[Shot] | None = None,
    ) -> Iterator[Tracked]:
        """`motion` for each undistorted frame of a clip, with what the other frames add.

        The frames are read twice, unless their `shots` have been adjusted already.
        """
        if shots is None:
            shots = self.adjusted(frames, camera, bars)

        def framed(image: Rgb) -> Framing:
            return Framing.of(image.shape, bars, self.size, self.lenses)

        def predict(
            given: tuple[tuple[Frame, Rgb | None], View | None],
        ) -> tuple[Frame, Pair, bool]:
            (frame, following), view = given
            lens, framing = view.camera if view and view.camera else camera, framed(frame.image)
            images = [frame.image, frame.image if following is None else following]
            images = [lens.undistort(own) if lens else own for own in images]
            known = lens and np.float32(lens.intrinsics)
            pair = self._pair(framing, images, known, video, anchor=view and view.anchor(framing))
            return frame._replace(image=images[0]), pair, following is None

        views = itertools.chain(*(shot.views() for shot in shots), itertools.repeat(None))
        pairs = in_parallel(predict, zip(odometry.with_next(frames()), views, strict=False), FEW)
        # Metres of another camera are off by one factor, so they too keep the network's scale.
        for own, pair in odometry.chain(odometry.confirmed(pairs), self.units == "metres"):
            framing, known = framed(own.frame.image), camera and camera.intrinsics
            factors = _factors(self._scale(framing, known and known[0]))
            result = self._in_picture(framing, own.result, known, pair.things)
            yield own._replace(result=result, world_from_camera=own.world_from_camera * factors)

    def adjusted(
        self, frames: Callable[[], Iterable[Frame]], camera: Camera | None, bars: Bars
    ) -> list[Shot]:
        """A clip's bundle adjustment. The paper's recipe has none, so that its poses show."""
        return adjust_shots(frames(), camera, bars) if self.takes_flow else []

    def needs_no_network(self, shots: Sequence[Shot]) -> bool:
        """Whether the adjustment alone gives the path that `track` would."""
        return bool(shots) and self.units != "metres" and all(x.is_placed.all() for x in shots)

    def program(self) -> Program:
        """`motion` for export, where the frames are traced and so cannot be measured."""

        def motion(image: Rgb, next_image: Rgb, intrinsics: Any = None) -> Example:
            framing, _ = self._framed([image], None, Bars())
            pair = self._pair(framing, [image, next_image], intrinsics, measure=False)
            return with_flows(self._in_picture(framing, pair.result, intrinsics))

        arrays = {"intrinsics": (4,)} if self.takes_intrinsics else {}
        return Program(motion, ("image", "next_image"), arrays)

    def measured(self, example: Example) -> Measurement:
        """Of frames at the network's size, on a grid of half that."""
        matches = two_view.match(example["image"], example["next_image"], quick=True)
        return two_view.from_matches(matches, self._own_intrinsics(example))[0]

    def checked(self, intrinsics: Lenslike, size: Size) -> Lenslike:
        """The camera to use. A model either needs one or has learned its own."""
        if intrinsics is None and self.takes_intrinsics:
            intrinsics = self.trained_camera(size)
        if (intrinsics is not None) != self.takes_intrinsics:
            need = "needs" if intrinsics is None else "learned its own, and takes no"
            raise UserError(f"This model {need} intrinsics (fx, fy, cx, cy).")
        return intrinsics

    def _own_intrinsics(self, example: Example) -> Float[np.ndarray, "4"]:
        if self.takes_intrinsics:
            return example["intrinsics"]
        return self.run_one(example, only="intrinsics")["intrinsics"]

    def _pair(
        self,
        framing: Framing,
        views: list[Rgb],
        intrinsics: Any,
        video: str = "",
        measure: bool = True,
        anchor: Anchor | None = None,
    ) -> Pair:
        example = dict(zip(("image", "next_image"), map(framing.place, views), strict=True))
        example["intrinsics"] = framing.to_network(
            framing.guess() if intrinsics is None else intrinsics
        )
        if (number := self._video_number(video)) is not None:
            example["video"] = np.array(number, np.int32)
        if not (measure and self.takes_flow):
            return Pair(self.run_one(example), self.size)
        if intrinsics is None:
            camera = self._own_intrinsics(example)
        else:  # A network that learned its own starts from the guess.
            camera = example["intrinsics"]
            if not self.takes_intrinsics:
                example["intrinsics"] = framing.to_network(framing.guess())
        road = self.config.loss.camera_pitch if self.config.loss.driving else None
        finds = self.config.model.object_motion

        def network(measured: Measurement) -> Example:
            return self.run_one(example | measured._asdict())

        return measure_pair(network, framing, views, camera, anchor, finds, road)

    def _in_picture(
        self, framing: Framing, result: Example, intrinsics: Any, things: Things | None = None
    ) -> Example:
        scale = self._scale(framing, None if intrinsics is None else intrinsics[0])
        bars, depth = framing.bars, scale / framing.enlarge(1 / result["depth"])
        step = result["next_from_current"] * _factors(scale)
        if things:
            depth, field = things.placed(bars.crop(depth), step)
            depth, field = bars.restore(depth, True), bars.restore(field)
        else:
            field = framing.enlarge(scale * result["object_motion"])
        own = {"depth": depth, "next_from_current": step, "object_motion": field}
        return result | own | {"intrinsics": framing.to_picture(result["intrinsics"])}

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
