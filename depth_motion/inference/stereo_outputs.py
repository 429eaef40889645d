"""The files of a stereo matcher, a view-synthesis model and a 3D conversion.

Each writer returns what the JSON file beside them should say.
"""

from collections.abc import Callable, Collection

import numpy as np

from depth_motion.errors import UserError
from depth_motion.inference import conversion
from depth_motion.inference.inputs import Item
from depth_motion.inference.predictor import Predictor
from depth_motion.inference.sinks import Facts, Sink
from depth_motion.inference.steadying import Steadied, steadied
from depth_motion.io import depth as depth_files
from depth_motion.io import images, pictures, video
from depth_motion.io.calibration import StereoRig
from depth_motion.io.images import Map, Rgb
from depth_motion.threads import FEW, in_parallel
from depth_motion.viewing import Viewing


def write_right(predictor: Predictor, item: Item, sink: Sink) -> Facts:
    """The model's own right view, at the baseline that it was trained on."""
    views = in_parallel(
        lambda frame: (predictor.synthesise(frame[0], pad=not item.is_clip), frame[1]),
        item.frames(),
        FEW,
    )
    for index, (view, time) in enumerate(views):
        sink.show("_right", view["right"], index, time, video.Packing())
        if picture := sink.of_frame(index, "_disparity.png"):
            images.write_image(picture, pictures.colour_range(view["disparity"]))
            sink.store("_disparity", view["disparity"], index)
    return {}


def write_3d(
    model: Predictor | None, item: Item, sink: Sink, wanted: Collection[str], viewing: Viewing
) -> Facts:
    """Every wanted format, from one pass over the frames. Without a model, depth is the partner."""
    nearness = model.nearness if model else _nearness_from_file(item)
    chosen = [conversion.FORMATS[name] for name in wanted]

    def draw(frame: Steadied) -> tuple[list[dict[str, Rgb]], float]:
        scene = conversion.Scene(frame, viewing, model, pad=not item.is_clip)
        return [kind.draw(scene) for kind in chosen], frame.time

    frames = in_parallel(lambda frame: (*frame, nearness(frame[0])), item.frames(), FEW)
    for index, (drawn, time) in enumerate(in_parallel(draw, steadied(frames), FEW)):
        for kind, by_suffix in zip(chosen, drawn, strict=True):
            for suffix, picture in by_suffix.items():
                sink.show(suffix, picture, index, time, kind.packing)
    return {"divergence": viewing.divergence, "convergence": viewing.convergence}


def _nearness_from_file(item: Item) -> Callable[[Rgb], Map]:
    assert item.partner
    depth = depth_files.check(depth_files.read_any(item.partner), item.partner)

    def nearness(image: Rgb) -> Map:
        if abs(image.shape[1] * len(depth) / (len(image) * depth.shape[1]) - 1) > 0.05:
            raise UserError(f"{item.partner} does not have the shape of {item.path}.")
        return conversion.nearness_from_depth(depth)

    return nearness


def write_disparity(predictor: Predictor, item: Item, sink: Sink, rig: StereoRig | None) -> Facts:
    """Disparity, its validity and, with a calibration, depth in metres."""
    assert item.partner
    result = predictor.disparity(item.path, item.partner)
    disparity, width = result["disparity"], result["disparity"].shape[1]
    if rig and rig.width and abs(rig.width - width) > 0.02 * width:
        raise UserError(
            f"{item.path} is {width} wide, but the calibration is for a width of {rig.width}."
        )
    sink.store("_disparity", disparity)
    sink.show("_disparity", pictures.colour_disparity(disparity, np.quantile(disparity, 0.995)))
    sink.show("_valid", 255 * result["valid"].astype(np.uint8))
    if not rig:
        return {"right": item.partner.name}
    depth = depth_files.from_disparity(disparity + np.float32(rig.offset), rig.focal * rig.baseline)
    sink.store("_depth", depth)
    sink.show("_depth", pictures.colour_depth(depth))
    return {"right": item.partner.name, "depth_units": "metres"}
