"""The files of a stereo matcher, for a pair of pictures or of videos."""

import itertools
from collections.abc import Collection, Iterator

import numpy as np

from depth_motion.errors import UserError
from depth_motion.geometry import cameras
from depth_motion.inference import odometry
from depth_motion.inference.inputs import Item
from depth_motion.inference.predictor import Predictor
from depth_motion.inference.sinks import Sink
from depth_motion.io import depth as depth_files
from depth_motion.io import images, pictures, scene
from depth_motion.io.camera import StereoRig
from depth_motion.io.images import Rgb
from depth_motion.io.media import Frame
from depth_motion.io.records import Facts


def write_disparity(
    predictor: Predictor,
    item: Item,
    sink: Sink,
    wanted: Collection[str],
    rig: StereoRig | None,
    packing: str,
) -> Facts:
    """Disparity and its validity; with a calibration, depth in metres and a cloud."""
    highest, name = None, f"{item.path} and {item.partner.path}" if item.partner else str(item.path)
    for index, (frame, right) in enumerate(_pairs(item, packing)):
        if rig and rig.left:
            rig.left.check(frame.image.shape, item.path)
        # What is wrong with a rig shows at once. A later dark frame must not end a clip.
        result = predictor.disparity(frame.image, right, check=index == 0, name=name)
        disparity, valid = result["disparity"], result["valid"]
        highest = pictures.steady(highest, float(np.quantile(disparity, 0.995)))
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
            scene.write_ply(
                file, *odometry.point_cloud(frame.image, depth * valid, lens, edges=True)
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
