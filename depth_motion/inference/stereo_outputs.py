"""The files of a stereo matcher, a view-synthesis model and a 3D conversion.

Each writer returns what the JSON file beside them should say.
"""

from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np

from depth_motion.errors import UserError
from depth_motion.inference import conversion
from depth_motion.inference.predictor import Map, Predictor
from depth_motion.inference.sinks import Facts, Item, Sink
from depth_motion.inference.steadying import steadied
from depth_motion.io import depth as depth_files
from depth_motion.io import files, images, pictures, video
from depth_motion.io.calibration import StereoRig
from depth_motion.viewing import Viewing


def write_right(predictor: Predictor, item: Item, sink: Sink) -> Facts:
    """The model's own right view, at the baseline that it was trained on."""
    for index, (image, time) in enumerate(item.frames()):
        right = predictor.right_view(image, pad=not item.is_clip)
        sink.show("_right", right, index, time, video.Packing())
        if path := sink.of_frame(index, "_disparity.npy"):
            disparity = predictor.view_disparity(image)
            files.write_array(path, disparity)
            images.write_image(path.with_suffix(".png"), pictures.colour_range(disparity))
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
        seen = conversion.Scene(frame, viewing, model, pad=not item.is_clip)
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
    sink.store("_disparity", disparity)
    sink.show("_disparity", pictures.colour_disparity(disparity, np.quantile(disparity, 0.995)))
    sink.show("_valid", 255 * result["valid"].astype(np.uint8))
    if not rig:
        return {"right": right.name}
    depth = depth_files.from_disparity(disparity + np.float32(rig.offset), rig.focal * rig.baseline)
    sink.store("_depth", depth)
    sink.show("_depth", pictures.colour_depth(depth))
    return {"right": right.name, "depth_units": "metres"}
