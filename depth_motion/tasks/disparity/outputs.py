"""The files of a stereo matcher, for a pair of pictures or of videos."""

import itertools
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from depth_motion.errors import UserError
from depth_motion.geometry import cameras
from depth_motion.geometry.point_clouds import point_cloud
from depth_motion.io import camera_files, images, pictures, reconstruction
from depth_motion.io import depth as depth_files
from depth_motion.io.images import Rgb
from depth_motion.io.inputs import Item
from depth_motion.io.media import Frame
from depth_motion.io.records import Facts
from depth_motion.io.sinks import Sink
from depth_motion.tasks.contract import Files, Options
from depth_motion.tasks.predictor import Predictor

FORMATS = {
    "disparity": Files(["_disparity", "_valid"], ["_disparity.npy"]),
    "depth": Files(["_depth"], ["_depth.npy"]),
    "points": Files(of_frame=["_points.ply"]),
}


def plan(predictor: Predictor, item: Item, options: Options) -> Sequence[str]:
    """With a calibration, depth comes with the disparity."""
    if bool(options.right) == bool(options.packing) and (options.right or not item.is_video):
        raise UserError(
            "A stereo matcher needs either --right, or --packing if --input holds both views."
        )
    if options.intrinsics:
        raise UserError("A stereo matcher takes --calibration, not --intrinsics.")
    if {"depth", "points"} & set(options.formats) and not options.calibration:
        raise UserError("A pair's depth and points need its --calibration.")
    if "points" in options.formats and item.is_clip and not options.frames:
        raise UserError("A matcher gives a cloud for each frame of a clip, so it needs --frames.")
    wanted = options.formats or ["disparity"]
    return [*wanted, "depth"] if options.calibration and "disparity" in wanted else wanted


def write(
    predictor: Predictor, item: Item, sink: Sink, wanted: Collection[str], options: Options
) -> Facts:
    """Disparity and its validity; with a calibration, depth in metres and a cloud."""
    text, packing = options.calibration, options.packing or "sbs"
    rig = camera_files.read_stereo_rig(text, item.media.is_grey) if text else None
    highest, name = None, f"{item.path} and {item.partner.path}" if item.partner else str(item.path)
    for index, (frame, right) in enumerate(_pairs(item, packing)):
        if rig and rig.left:
            rig.left.check(frame.image.shape, item.path)
        # What is wrong with a rig shows at once. A later dark frame must not end a clip.
        result = predictor.disparity(frame.image, right, check=index == 0, name=name)
        disparity, valid = result["disparity"], result["valid"]
        highest = pictures.moving_average(highest, float(np.quantile(disparity, 0.995)))
        if "disparity" in wanted:
            sink.store("_disparity", disparity, frame)
            sink.show("_disparity", pictures.colour_disparity(disparity, highest), frame)
            sink.show("_valid", 255 * valid.astype(np.uint8), frame)
        if not rig:
            continue
        product = rig.focal * rig.baseline
        depth = depth_files.from_disparity(disparity + np.float32(rig.offset), product)
        if "depth" in wanted:
            sink.store("_depth", depth, frame)
            nearest = product / max(highest + rig.offset, 1e-3)
            sink.show("_depth", pictures.colour_depth(depth, nearest), frame)
        if "points" in wanted and (file := sink.of_frame(frame, "_points.ply")):
            centre = cameras.guess_intrinsics(depth.shape)[2:]
            lens = np.array(rig.left.intrinsics if rig.left else (rig.focal, rig.focal, *centre))
            reconstruction.write_ply(
                file, *point_cloud(frame.image, depth * valid, lens, edges=True)
            )
    facts = {"right": item.partner.path.name} if item.partner else {"packing": packing}
    return facts | ({"depth_units": "metres"} if rig else {})


def _pairs(item: Item, packing: str) -> Iterator[tuple[Frame, Rgb]]:
    """Each left frame with its right view."""
    if not item.partner:
        for frame in item.frames():
            left, right = images.unpack(frame.image, packing)
            yield frame._replace(image=left), right
    elif not (item.is_clip or item.partner.is_clip):
        left, right = images.read_images(item.path, item.partner.path)
        yield Frame(left, 0.0, 0, item.stem), right
    else:
        yield from _in_step(item, Item(item.partner, item.stem, faults=item.faults))


def _in_step(left: Item, right: Item) -> Iterator[tuple[Frame, Rgb]]:
    """A frame that one side has lost is left out of both."""
    own, other = left.frames(), right.frames()
    for pair in itertools.zip_longest(own, other):
        while all(pair) and pair[0].number != pair[1].number:
            is_behind = pair[0].number < pair[1].number
            pair = (next(own, None), pair[1]) if is_behind else (pair[0], next(other, None))
        if not all(pair) and not left.faults:
            raise UserError(f"{left.path} and {right.path} differ in their number of frames.")
        if all(pair):
            yield pair[0], pair[1].image
