"""The outputs of one input. Each writer returns what the JSON file beside them should say."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from depth_motion.errors import UserError
from depth_motion.geometry import cameras
from depth_motion.inference import conversion, odometry
from depth_motion.inference.predictor import Map, Predictor
from depth_motion.inference.sinks import Item, Sink
from depth_motion.inference.steadying import steadied
from depth_motion.io import depth as depth_files
from depth_motion.io import files, images, pictures, scene, video
from depth_motion.io.calibration import StereoRig
from depth_motion.viewing import Viewing

Facts = dict[str, Any]


def write_depth(
    predictor: Predictor,
    item: Item,
    sink: Sink,
    wanted: Collection[str],
    intrinsics: Sequence[float] | None,
) -> Facts:
    """Depth, and of a clip whichever of the motion, the trajectory and the cloud are wanted."""
    tracks = (
        item.is_clip
        and predictor.task == "motion"
        and not {"motion", "trajectory", "points"}.isdisjoint(wanted)
    )
    untracked = (
        odometry.Tracked(x, t, {"depth": predictor.depth(x)}, np.eye(4), False)
        for x, t in ([] if tracks else item.frames())
    )
    frames = (
        odometry.track(predictor, item.frames(), intrinsics, item.path.name)
        if tracks
        else untracked
    )
    facts: Facts = {}
    poses, times, lenses, whole, nearest = [], [], [], odometry.Cloud(), None
    for index, frame in enumerate(frames):
        result, depth = frame.result, frame.result["depth"]
        if "depth" in wanted:
            # The colour scale follows the scene slowly, so that the picture does not flicker.
            near = pictures.near_depth(depth)
            nearest = near if nearest is None or frame.after_cut else 0.9 * nearest + 0.1 * near
            sink.show("_depth", pictures.colour_depth(depth, nearest), index, frame.time)
            if path := sink.of_frame(index, "_depth.npy"):
                files.write_array(path, depth.astype(np.float32))
        if "depth16" in wanted and (path := sink.of_frame(index, "_depth16.png")):
            depth_files.write_16_bits(path, depth)
            facts["depth16_per_unit"] = depth_files.STEPS_PER_UNIT
        if "points" in wanted and (path := sink.of_frame(index, "_points.ply")):
            lens = result.get(
                "intrinsics", np.array(intrinsics or cameras.guess_intrinsics(depth.shape))
            )
            scene.write_ply(path, *odometry.point_cloud(frame.image, depth, lens))
            facts["intrinsics"] = lens.tolist()
        if not tracks:
            continue
        poses.append(frame.world_from_camera)
        times.append(frame.time)
        lenses.append(result["intrinsics"])
        if frame.after_cut:
            facts.setdefault("cuts", []).append(index)
        if "points" in wanted:
            whole.add(index, frame)
        if "motion" in wanted:
            _write_motion(sink, index, frame)
    if tracks:
        facts["intrinsics"] = np.median(lenses, 0).tolist()
    if tracks and "trajectory" in wanted:
        scene.write_tum(sink.whole("_trajectory_tum.txt"), times, np.array(poses))
        scene.write_kitti(sink.whole("_trajectory_kitti.txt"), np.array(poses))
    if whole.parts:
        scene.write_ply(
            sink.whole("_points.ply"), *map(np.concatenate, zip(*whole.parts, strict=True))
        )
    return facts


def write_right(predictor: Predictor, item: Item, sink: Sink) -> Facts:
    """The model's own right view, at the baseline that it was trained on."""
    for index, (image, time) in enumerate(item.frames()):
        sink.show("_right", predictor.right_view(image), index, time, video.Packing())
        if path := sink.of_frame(index, "_disparity.npy"):
            disparity = predictor.view_disparity(image)
            files.write_array(path, disparity)
            picture = pictures.colour_disparity(
                disparity - disparity.min(), float(np.ptp(disparity))
            )
            images.write_image(path.with_suffix(".png"), picture)
    return {}


def write_3d(
    nearness: Callable[[images.Rgb], Map],
    model: Predictor | None,
    item: Item,
    sink: Sink,
    wanted: Collection[str],
    viewing: Viewing,
) -> Facts:
    """Every wanted format, from one pass over the frames."""
    chosen = [conversion.FORMATS[name] for name in wanted]
    for index, frame in enumerate(steadied(item.frames(), nearness)):
        seen = conversion.Scene(frame, viewing, model)
        for drawn, packing in [(kind.draw(seen), kind.packing) for kind in chosen]:
            for suffix, picture in drawn.items():
                sink.show(suffix, picture, index, frame.time, packing)
    return {"divergence": viewing.divergence, "convergence": viewing.convergence}


def write_disparity(
    predictor: Predictor, item: Item, sink: Sink, right: Path, rig: StereoRig | None
) -> Facts:
    """Disparity, its validity and, with a calibration, depth in metres."""
    result = predictor.disparity(item.path, right)
    disparity, width = result["disparity"], result["disparity"].shape[1]
    if rig and rig.width and abs(rig.width - width) > 0.02 * width:
        raise UserError(
            f"{item.path} is {width} wide, but the calibration is for a width of {rig.width}."
        )
    files.write_array(sink.whole("_disparity.npy"), disparity)
    sink.show(
        "_disparity",
        pictures.colour_disparity(disparity, float(np.quantile(disparity, 0.995))),
        0,
        0,
    )
    sink.show("_valid", 255 * result["valid"].astype(np.uint8), 0, 0)
    if not rig:
        return {"right": right.name}
    depth = depth_files.from_disparity(disparity + np.float32(rig.offset), rig.focal * rig.baseline)
    files.write_array(sink.whole("_depth.npy"), depth)
    sink.show("_depth", pictures.colour_depth(depth), 0, 0)
    return {"right": right.name, "depth_units": "metres"}


def _write_motion(sink: Sink, index: int, frame: odometry.Tracked) -> None:
    """The picture is the frame, tinted where things move."""
    field = frame.result["object_motion"].astype(np.float32)
    speed = np.linalg.norm(frame.result["next_from_current"][:3, 3])
    tinted = cv2.addWeighted(frame.image, 0.4, pictures.colour_motion(field, float(speed)), 0.6, 0)
    sink.show("_motion", tinted, index, frame.time)
    if path := sink.of_frame(index, "_motion.npy"):
        files.write_array(path, field)
