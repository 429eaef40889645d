"""The files of a depth model: pictures, arrays, 16-bit PNGs and points."""

import itertools
from collections.abc import Collection

import numpy as np
from jaxtyping import Float

from depth_motion.geometry import cameras
from depth_motion.geometry.point_clouds import point_cloud
from depth_motion.io import depth as depth_files
from depth_motion.io import pictures, reconstruction
from depth_motion.io.images import Map
from depth_motion.io.inputs import Item
from depth_motion.io.media import Frame
from depth_motion.io.records import Facts
from depth_motion.io.sinks import Sink
from depth_motion.tasks.contract import Files, Options
from depth_motion.tasks.depth.predictor import DepthPredictor
from depth_motion.threads import FEW, in_parallel

FORMATS = {
    "depth": Files(["_depth"], ["_depth.npy"]),
    "depth16": Files(of_frame=["_depth16.png"]),
    "points": Files(of_frame=["_points.ply"], of_clip=["_points.ply"]),
}
_STEPS_PER_UNIT = {"metres": depth_files.KITTI_STEPS, "relative": 2048}  # Of a 16-bit PNG.


def write(
    predictor: DepthPredictor, item: Item, sink: Sink, wanted: Collection[str], options: Options
) -> Facts:
    """Each frame by itself. Returns what the JSON file should say."""
    writer = DepthWriter(predictor, item, sink, wanted)
    camera, lenses = writer.camera, []

    def predict(frame: Frame) -> tuple[Frame, Map]:
        return frame, predictor.depth(frame.image, camera, bars=writer.bars)

    for frame, depth in in_parallel(predict, writer.frames, FEW):
        lens = np.array(camera.intrinsics) if camera else cameras.guess_intrinsics(depth.shape)
        writer.add(frame, depth, lens)
        lenses.append(lens)
    used = {"intrinsics": np.median(lenses, 0).tolist()} if "points" in wanted else {}
    return writer.facts | used


class DepthWriter:
    """Opens an input, and writes the depth of each of its `frames`."""

    def __init__(
        self, predictor: DepthPredictor, item: Item, sink: Sink, wanted: Collection[str]
    ) -> None:
        self._sink, self._wanted, self._steps = sink, wanted, _STEPS_PER_UNIT[predictor.units]
        self._nearest: float | None = None
        first = next(frames := item.frames())
        self.frames, self.bars = itertools.chain([first], frames), item.bars(first.image)
        self.camera = item.pinhole
        self.facts: Facts = {"units": predictor.units_of(first.image, self.camera, bars=self.bars)}
        if "depth16" in wanted:
            self.facts["depth16_steps_per_unit"] = self._steps

    def add(
        self, frame: Frame, depth: Map, intrinsics: Float[np.ndarray, "4"], after_cut: bool = False
    ) -> Map:
        """Returns the depth with nothing in the black bars."""
        sink, seen = self._sink, self.bars.restore(self.bars.crop(depth))
        if "depth" in self._wanted:
            before = None if after_cut else self._nearest
            self._nearest = pictures.moving_average(before, pictures.near_depth(seen))
            sink.show("_depth", pictures.colour_depth(seen, self._nearest), frame)
            sink.store("_depth", depth, frame)
        if "depth16" in self._wanted and (file := sink.of_frame(frame, "_depth16.png")):
            depth_files.write_16_bits(file, seen, self._steps)
        if "points" in self._wanted and (file := sink.of_frame(frame, "_points.ply")):
            reconstruction.write_ply(file, *point_cloud(frame.image, seen, intrinsics))
        return seen
