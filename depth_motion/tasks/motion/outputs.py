"""The files of a clip: beside depth, what moves, the camera's path and one cloud."""

import itertools
from collections.abc import Collection, Sequence

import numpy as np

from depth_motion.errors import UserError
from depth_motion.geometry.scene_flow import with_flows
from depth_motion.io import flow, images, pictures
from depth_motion.io.inputs import Item
from depth_motion.io.records import Facts
from depth_motion.io.sinks import Sink
from depth_motion.tasks.contract import Files, Options
from depth_motion.tasks.depth import outputs as depth_outputs
from depth_motion.tasks.motion import clip_files
from depth_motion.tasks.motion.odometry import Tracked
from depth_motion.tasks.motion.predictor import MotionPredictor
from depth_motion.tasks.motion.shots import Shot, sparse_path, without_picture

_USUAL = depth_outputs.FORMATS | {
    "points": depth_outputs.FORMATS["points"]._replace(of_clip=["_points.ply", "_points_*.ply"]),
    "motion": Files(
        ["_motion"], ["_motion.npy", "_moving.png", "_flow.png", "_scene_flow.npy"], needs_clip=True
    ),
    "trajectory": Files(of_clip=["_trajectory_tum.txt", "_trajectory_kitti.txt"], needs_clip=True),
}
FORMATS = _USUAL | {
    "colmap": Files(of_clip=["_colmap/"], needs_clip=True),
    "scene": Files(of_clip=["_scene.html", "_scene_*.html"], needs_clip=True),
}
SPARSE = {"trajectory", "colmap"}  # Bundle adjustment gives these with no network.
_STEADY_FRAMES = 300  # Over which the colours' scale is averaged.


def plan(predictor: MotionPredictor, item: Item, options: Options) -> Sequence[str]:
    """By default a clip gets the usual formats, if its camera is known, learned or measured."""
    if "colmap" in options.formats and not predictor.takes_flow:
        raise UserError("The paper's recipe adjusts no bundle, so it cannot write colmap.")
    has_camera = item.camera or predictor.takes_flow or not predictor.takes_intrinsics
    return options.formats or (list(_USUAL) if item.is_clip and has_camera else [])


def write(
    predictor: MotionPredictor, item: Item, sink: Sink, wanted: Collection[str], options: Options
) -> Facts:
    """Writes the wanted formats, and returns what the JSON file should say."""
    in_3d = bool(set(wanted) & (FORMATS.keys() - {"depth", "depth16"}))
    if not (item.is_clip and (in_3d or predictor.takes_flow)):
        return depth_outputs.write(predictor, item, sink, wanted, options)
    if not predictor.takes_flow:
        predictor.checked(item.camera, item.media.size)
    shots = predictor.adjusted(item.frames, item.pinhole, item.bars())
    facts: Facts = {"shots": [shot.facts() for shot in shots]} if shots else {}
    if "colmap" in wanted:
        clip_files.write_colmap(sink, item, shots)
    if set(wanted) & (FORMATS.keys() - SPARSE) or not predictor.needs_no_network(shots):
        path, own = _write_frames(predictor, item, sink, wanted, shots)
        facts |= own
    else:
        path, longest = list(sparse_path(shots)), max(shots, key=lambda shot: len(shot.frames))
        facts["intrinsics"] = longest.facts().get("intrinsics")
    return facts | (clip_files.write_trajectory(sink, path) if "trajectory" in wanted else {})


def _write_frames(
    predictor: MotionPredictor,
    item: Item,
    sink: Sink,
    wanted: Collection[str],
    shots: Sequence[Shot],
) -> tuple[list[Tracked], Facts]:
    """All that takes the network, in one pass. Returns the path, without pictures or results."""
    writer, video = depth_outputs.DepthWriter(predictor, item, sink, wanted), item.path.resolve()
    scenes = clip_files.SceneWriter(sink, wanted, item.path.name, shots)
    motion, path, lenses = _MotionWriter(sink), [], []
    tracked = predictor.track(lambda: writer.frames, writer.camera, str(video), writer.bars, shots)
    for own, following in itertools.pairwise(itertools.chain(tracked, [None])):
        assert own
        has_next = bool(following and not following.after_cut)
        lenses.append(own.result["intrinsics"])
        seen = writer.add(own.frame, own.result["depth"], lenses[-1], own.after_cut)
        if "points" in wanted or "scene" in wanted:
            scenes.add(own._replace(result=own.result | {"depth": seen}), has_next)
        if "motion" in wanted:
            motion.add(own, has_next)
        path.append(own._replace(frame=without_picture(own.frame), result={}))
    is_bent = any(shot.camera and not shot.camera.is_pinhole for shot in shots)
    facts = writer.facts | {"intrinsics": np.median(lenses, 0).tolist()}
    return path, facts | ({"undistorted": True} if is_bent else {})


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
