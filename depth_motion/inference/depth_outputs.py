"""The files of a depth model: depth and points, and for a clip its motion and trajectory."""

from collections.abc import Collection, Iterator, Sequence

import cv2
import numpy as np

from depth_motion.geometry import cameras
from depth_motion.inference import odometry
from depth_motion.inference.inputs import Item
from depth_motion.inference.odometry import Tracked
from depth_motion.inference.predictor import Predictor
from depth_motion.inference.sinks import Facts, Sink
from depth_motion.io import depth as depth_files
from depth_motion.io import pictures, scene
from depth_motion.io.images import Rgb
from depth_motion.threads import FEW, in_parallel

_NEED_MOTION = {"motion", "trajectory", "points"}
_STEPS_PER_UNIT = {"metres": depth_files.KITTI_STEPS, "relative": 2048}  # Of a 16-bit PNG.


def write_depth(
    predictor: Predictor,
    item: Item,
    sink: Sink,
    wanted: Collection[str],
    intrinsics: Sequence[float] | None,
) -> Facts:
    """Writes the wanted formats in one pass, and returns what the JSON file should say."""
    tracks = item.is_clip and predictor.task == "motion" and bool(_NEED_MOTION & set(wanted))
    if tracks:
        frames = odometry.track(predictor, item.frames(), intrinsics, item.path.name)
    else:
        frames = _alone(predictor, item, intrinsics)
    steps = _STEPS_PER_UNIT[predictor.units]
    path, cloud, nearest = [], odometry.Cloud(), None
    for index, frame in enumerate(frames):
        depth, lens = frame.result["depth"], frame.result["intrinsics"]
        if "depth" in wanted:
            # The colour scale follows the scene slowly, so that the picture does not flicker.
            near = pictures.near_depth(depth)
            nearest = near if nearest is None or frame.after_cut else 0.9 * nearest + 0.1 * near
            sink.show("_depth", pictures.colour_depth(depth, nearest), index, frame.time)
            sink.store("_depth", depth, index)
        if "depth16" in wanted and (file := sink.of_frame(index, "_depth16.png")):
            depth_files.write_16_bits(file, depth, steps)
        if "points" in wanted and (file := sink.of_frame(index, "_points.ply")):
            scene.write_ply(file, *odometry.point_cloud(frame.image, depth, lens))
        if "points" in wanted and tracks:
            cloud.add(index, frame)
        if "motion" in wanted:
            _write_motion(sink, index, frame)
        path.append(frame._replace(image=frame.image[:0].copy(), result={"intrinsics": lens}))

    facts: Facts = {"depth16_steps_per_unit": steps} if "depth16" in wanted else {}
    if _NEED_MOTION & set(wanted):
        facts["intrinsics"] = np.median([frame.result["intrinsics"] for frame in path], 0).tolist()
    if cloud.parts:
        scene.write_ply(sink.whole("_points.ply"), *cloud.joined())
    return facts | (_write_trajectory(sink, path) if "trajectory" in wanted else {})


def _alone(
    predictor: Predictor, item: Item, intrinsics: Sequence[float] | None
) -> Iterator[Tracked]:
    """Frames with their depth, and no motion."""

    def predict(frame: tuple[Rgb, float]) -> Tracked:
        image, time = frame
        lens = np.array(intrinsics or cameras.guess_intrinsics(image.shape[:2]))
        result = {"depth": predictor.depth(image), "intrinsics": lens}
        return Tracked(image, time, result, np.eye(4))

    return in_parallel(predict, item.frames(), FEW)


def _write_motion(sink: Sink, index: int, frame: Tracked) -> None:
    """The picture is the frame, tinted where things move."""
    field, step = frame.result["object_motion"], frame.result["next_from_current"]
    colours = pictures.colour_motion(field, float(np.linalg.norm(step[:3, 3])))
    sink.show("_motion", cv2.addWeighted(frame.image, 0.4, colours, 0.6, 0), index, frame.time)
    sink.store("_motion", field, index)


def _write_trajectory(sink: Sink, path: list[Tracked]) -> Facts:
    poses = np.array([frame.world_from_camera for frame in path])
    scene.write_tum(sink.whole("_trajectory_tum.txt"), [frame.time for frame in path], poses)
    scene.write_kitti(sink.whole("_trajectory_kitti.txt"), poses)
    return {
        "cuts": [index for index, frame in enumerate(path) if frame.after_cut],
        "trajectory_units_per_depth_unit": [frame.scale for frame in path],
    }
