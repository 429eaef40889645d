"""The files of a depth model: depth and points, and for a clip its motion and trajectory."""

import itertools
from collections.abc import Collection, Iterator

import cv2
import numpy as np

from depth_motion.data.pipeline import Example
from depth_motion.geometry import cameras
from depth_motion.inference import odometry
from depth_motion.inference.inputs import Item
from depth_motion.inference.odometry import Tracked
from depth_motion.inference.predictor import Predictor
from depth_motion.inference.sinks import Sink
from depth_motion.io import depth as depth_files
from depth_motion.io import pictures, scene
from depth_motion.io.bars import Bars
from depth_motion.io.camera import Camera
from depth_motion.io.images import Rgb
from depth_motion.io.media import Frame
from depth_motion.io.records import Facts
from depth_motion.threads import FEW, in_parallel

_NEED_MOTION = {"motion", "trajectory", "points"}
_STEPS_PER_UNIT = {"metres": depth_files.KITTI_STEPS, "relative": 2048}  # Of a 16-bit PNG.


def write_depth(predictor: Predictor, item: Item, sink: Sink, wanted: Collection[str]) -> Facts:
    """Writes the wanted formats in one pass, and returns what the JSON file should say."""
    tracks = item.is_clip and predictor.task == "motion" and bool(_NEED_MOTION & set(wanted))
    frames = item.frames()
    first = next(frames)
    # The frames come undistorted.
    pinhole = item.camera and Camera(item.camera.intrinsics, first.image.shape[:2])
    bars = item.bars(first.image)
    units = predictor.units_of(first.image, pinhole, bars=bars)

    def motion(image: Rgb, following: Rgb) -> Example:
        return predictor.motion(image, following, pinhole, str(item.path.resolve()), bars=bars)

    def alone(frame: Frame) -> Tracked:
        lens = pinhole.intrinsics if pinhole else cameras.guess_intrinsics(frame.image.shape[:2])
        depth = predictor.depth(frame.image, pinhole, bars=bars)
        return Tracked(frame, {"depth": depth, "intrinsics": np.array(lens)}, np.eye(4))

    frames = itertools.chain([first], frames)
    # Metres of another camera are off by one factor, so they too need no chaining of scales.
    in_metres = predictor.units == "metres"
    tracked = (
        odometry.track(motion, frames, in_metres) if tracks else in_parallel(alone, frames, FEW)
    )
    steps, cloud = _STEPS_PER_UNIT[predictor.units], odometry.Cloud() if tracks else None
    path = list(_write_frames(tracked, sink, wanted, bars, steps, cloud))

    facts: Facts = {"units": units}
    if "depth16" in wanted:
        facts["depth16_steps_per_unit"] = steps
    if _NEED_MOTION & set(wanted):
        facts["intrinsics"] = np.median([own.result["intrinsics"] for own in path], 0).tolist()
    if cloud and cloud.parts:
        scene.write_ply(sink.whole("_points.ply"), *cloud.joined())
    return facts | (_write_trajectory(sink, path) if "trajectory" in wanted else {})


def _write_frames(
    tracked: Iterator[Tracked],
    sink: Sink,
    wanted: Collection[str],
    bars: Bars,
    steps: int,
    cloud: odometry.Cloud | None,
) -> Iterator[Tracked]:
    """Yields each frame once it is written, without its maps."""
    nearest = None
    for index, own in enumerate(tracked):
        frame, depth, lens = own.frame, own.result["depth"], own.result["intrinsics"]
        seen = bars.restore(bars.crop(depth))  # Nothing is in the bars.
        if "depth" in wanted:
            nearest = pictures.steady(None if own.after_cut else nearest, pictures.near_depth(seen))
            sink.show("_depth", pictures.colour_depth(seen, nearest), frame)
            sink.store("_depth", depth, frame)
        if "depth16" in wanted and (file := sink.of_frame(frame, "_depth16.png")):
            depth_files.write_16_bits(file, seen, steps)
        if "points" in wanted and (file := sink.of_frame(frame, "_points.ply")):
            scene.write_ply(file, *odometry.point_cloud(frame.image, seen, lens))
        if "points" in wanted and cloud:
            cloud.add(index, own._replace(result=own.result | {"depth": seen}))
        if "motion" in wanted:
            _write_motion(sink, own)
        light = frame._replace(image=frame.image[:0].copy())
        yield own._replace(frame=light, result={"intrinsics": lens})


def _write_motion(sink: Sink, tracked: Tracked) -> None:
    """The picture is the frame, tinted where things move."""
    frame, field = tracked.frame, tracked.result["object_motion"]
    speed = float(np.linalg.norm(tracked.result["next_from_current"][:3, 3]))
    tinted = cv2.addWeighted(frame.image, 0.4, pictures.colour_motion(field, speed), 0.6, 0)
    sink.show("_motion", tinted, frame)
    sink.store("_motion", field, frame)


def _write_trajectory(sink: Sink, path: list[Tracked]) -> Facts:
    poses = np.array([own.world_from_camera for own in path])
    scene.write_tum(sink.whole("_trajectory_tum.txt"), [own.frame.time for own in path], poses)
    scene.write_kitti(sink.whole("_trajectory_kitti.txt"), poses)
    sink.times |= {own.frame.name: own.frame.time for own in path}
    return {
        "cuts": [index for index, own in enumerate(path) if own.after_cut],
        "trajectory_units_per_depth_unit": [own.scale for own in path],
    }
