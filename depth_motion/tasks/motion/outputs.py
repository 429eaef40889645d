"""The files of a clip: beside depth, what moves, the camera's path and one cloud."""

from collections.abc import Collection, Sequence

import cv2
import numpy as np

from depth_motion.io import pictures, reconstruction
from depth_motion.io.inputs import Item
from depth_motion.io.records import Facts
from depth_motion.io.sinks import Sink
from depth_motion.tasks.contract import Files, Options
from depth_motion.tasks.depth import outputs as depth_outputs
from depth_motion.tasks.motion import odometry
from depth_motion.tasks.motion.odometry import Tracked
from depth_motion.tasks.motion.predictor import MotionPredictor

FORMATS = depth_outputs.FORMATS | {
    "motion": Files(["_motion"], ["_motion.npy"], needs_clip=True),
    "trajectory": Files(of_clip=["_trajectory_tum.txt", "_trajectory_kitti.txt"], needs_clip=True),
}


def plan(predictor: MotionPredictor, item: Item, options: Options) -> Sequence[str]:
    """By default a clip gets everything, if its camera is known or learned."""
    can_track = item.is_clip and (item.camera or not predictor.takes_intrinsics)
    return options.formats or (list(FORMATS) if can_track else [])


def write(
    predictor: MotionPredictor, item: Item, sink: Sink, wanted: Collection[str], options: Options
) -> Facts:
    """Writes the wanted formats in one pass, and returns what the JSON file should say."""
    in_3d = bool({"motion", "trajectory", "points"} & set(wanted))
    if not (item.is_clip and (in_3d or predictor.takes_flow)):
        return depth_outputs.write(predictor, item, sink, wanted, options)
    if in_3d:  # For depth alone, a guess at the camera will do.
        predictor.checked(item.camera, item.media.size)
    writer, video = depth_outputs.DepthWriter(predictor, item, sink, wanted), item.path.resolve()
    cloud, path, lenses = odometry.Cloud(), [], []
    tracked = predictor.track(writer.frames, writer.camera, str(video), writer.bars)
    for index, own in enumerate(tracked):
        lenses.append(own.result["intrinsics"])
        seen = writer.add(own.frame, own.result["depth"], lenses[-1], own.after_cut)
        if "points" in wanted:
            cloud.add(index, own._replace(result=own.result | {"depth": seen}))
        if "motion" in wanted:
            _write_motion(sink, own)
        light = own.frame._replace(image=own.frame.image[:0].copy())  # So memory is bounded.
        path.append(own._replace(frame=light, result={}))
    if cloud.parts:
        reconstruction.write_ply(sink.whole("_points.ply"), *cloud.joined())
    facts = writer.facts | ({"intrinsics": np.median(lenses, 0).tolist()} if in_3d else {})
    return facts | (_write_trajectory(sink, path) if "trajectory" in wanted else {})


def _write_motion(sink: Sink, tracked: Tracked) -> None:
    """The picture is the frame, tinted where things move."""
    frame, field = tracked.frame, tracked.result["object_motion"]
    speed = float(np.linalg.norm(tracked.result["next_from_current"][:3, 3]))
    small = cv2.resize(field, [side // 4 + 1 for side in field.shape[1::-1]])
    # The field is coarse, so colouring every pixel would only take longer.
    colours = cv2.resize(pictures.colour_motion(small, speed), field.shape[1::-1])
    tinted = cv2.addWeighted(frame.image, 0.4, colours, 0.6, 0)
    sink.show("_motion", tinted, frame)
    sink.store("_motion", field, frame)


def _write_trajectory(sink: Sink, path: list[Tracked]) -> Facts:
    poses = np.array([own.world_from_camera for own in path])
    reconstruction.write_tum(
        sink.whole("_trajectory_tum.txt"), [own.frame.time for own in path], poses
    )
    reconstruction.write_kitti(sink.whole("_trajectory_kitti.txt"), poses)
    sink.times |= {own.frame.name: own.frame.time for own in path}
    return {
        "cuts": [index for index, own in enumerate(path) if own.after_cut],
        "trajectory_units_per_depth_unit": [own.scale for own in path],
    }
