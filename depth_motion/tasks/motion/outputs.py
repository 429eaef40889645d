"""The files of a clip: beside depth, what moves, the camera's path and one cloud."""

import itertools
from collections.abc import Collection, Sequence

import numpy as np

from depth_motion.geometry.scene_flow import with_flows
from depth_motion.io import flow, images, pictures, reconstruction
from depth_motion.io.inputs import Item
from depth_motion.io.records import Facts
from depth_motion.io.sinks import Sink
from depth_motion.tasks.contract import Files, Options
from depth_motion.tasks.depth import outputs as depth_outputs
from depth_motion.tasks.motion import odometry
from depth_motion.tasks.motion.odometry import Tracked
from depth_motion.tasks.motion.predictor import MotionPredictor

FORMATS = depth_outputs.FORMATS | {
    "motion": Files(
        ["_motion"], ["_motion.npy", "_moving.png", "_flow.png", "_scene_flow.npy"], needs_clip=True
    ),
    "trajectory": Files(of_clip=["_trajectory_tum.txt", "_trajectory_kitti.txt"], needs_clip=True),
}
_STEADY_FRAMES = 300  # Over which the colours' scale is averaged.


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
    cloud, motion, path, lenses = odometry.Cloud(), _MotionWriter(sink), [], []
    tracked = predictor.track(writer.frames, writer.camera, str(video), writer.bars)
    for index, (own, following) in enumerate(itertools.pairwise(itertools.chain(tracked, [None]))):
        assert own
        lenses.append(own.result["intrinsics"])
        seen = writer.add(own.frame, own.result["depth"], lenses[-1], own.after_cut)
        if "points" in wanted:
            cloud.add(index, own._replace(result=own.result | {"depth": seen}))
        if "motion" in wanted:
            motion.add(own, has_next=bool(following and not following.after_cut))
        light = own.frame._replace(image=own.frame.image[:0].copy())  # So memory is bounded.
        path.append(own._replace(frame=light, result={}))
    if cloud.parts:
        reconstruction.write_ply(sink.whole("_points.ply"), *cloud.joined())
    facts = writer.facts | ({"intrinsics": np.median(lenses, 0).tolist()} if in_3d else {})
    return facts | (_write_trajectory(sink, path) if "trajectory" in wanted else {})


class _MotionWriter:
    """The frames, coloured where things move, and each one's motion as numbers."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._speed, self._count = 0.0, 0  # Of the strongest colour, in the first frame's unit.

    def add(self, tracked: Tracked, has_next: bool) -> None:
        sink, frame, field = self._sink, tracked.frame, tracked.result["object_motion"]
        if tracked.after_cut:
            self._speed, self._count = 0.0, 0
        # The mean over the frames so far settles soon, and needs no motion of the camera.
        if speed := tracked.scale * pictures.full_speed(field):
            self._count += 1
            self._speed += (speed - self._speed) / min(self._count, _STEADY_FRAMES)
        coloured = pictures.colour_motion(field, self._speed / tracked.scale, frame.image)
        sink.show("_motion", pictures.with_motion_key(coloured), frame)
        sink.store("_motion", field, frame)
        if mask := sink.of_frame(frame, "_moving.png"):
            result, unknown = with_flows(tracked.result), 1 if has_next else np.nan
            images.write_image(mask, np.uint8(255) * result["moving"])
            sink.store("_scene_flow", result["scene_flow"], frame)
            flow.write_flow(
                mask.with_name(f"{frame.name}_flow.png"), unknown * result["optical_flow"]
            )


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
