"""The files of a view-synthesis model and of a 3D conversion.

Each writer returns what the JSON file beside them should say.
"""

from collections.abc import Collection

import numpy as np

from depth_motion.data.pipeline import Example
from depth_motion.errors import UserError
from depth_motion.inference import conversion
from depth_motion.inference.inputs import Item
from depth_motion.inference.predictor import Predictor
from depth_motion.inference.sinks import Sink
from depth_motion.inference.steadying import Steadied, steadied
from depth_motion.io import depth as depth_files
from depth_motion.io import encoding, images, pictures
from depth_motion.io.bars import Bars
from depth_motion.io.images import Map, Rgb
from depth_motion.io.media import Frame
from depth_motion.io.records import Facts
from depth_motion.threads import FEW, in_parallel
from depth_motion.viewing import Viewing


def write_right(predictor: Predictor, item: Item, sink: Sink) -> Facts:
    """The model's own right view, at the baseline that it was trained on."""

    def synthesise(frame: Frame) -> tuple[Frame, Example]:
        bars = item.bars(frame.image)
        view = predictor.synthesise(bars.crop(frame.image), pad=not item.is_clip)
        return frame, {key: bars.restore(values) for key, values in view.items()}

    for frame, view in in_parallel(synthesise, item.frames(), FEW):
        sink.show("_right", view["right"], frame, encoding.Packing())
        if picture := sink.of_frame(frame, "_disparity.png"):
            images.write_image(picture, pictures.colour_range(view["disparity"]))
            sink.store("_disparity", view["disparity"], frame)
    return {}


def write_3d(
    model: Predictor | None, item: Item, sink: Sink, wanted: Collection[str], viewing: Viewing
) -> Facts:
    """Every wanted format, from one pass over the frames. Without a model, depth is the partner."""
    chosen = [conversion.FORMATS[name] for name in wanted]

    def measure(frame: Frame) -> tuple[Rgb, tuple[Frame, Bars], Map]:
        bars = item.bars(frame.image)
        inner = np.ascontiguousarray(bars.crop(frame.image))
        nearness = model.nearness(inner) if model else _from_file(item, frame.image, bars, viewing)
        return inner, (frame, bars), nearness

    def draw(steady: Steadied) -> tuple[list[dict[str, Rgb]], Frame]:
        frame, bars = steady.label
        scene = conversion.Scene(steady, viewing, model, not item.is_clip, bars)
        return [kind.draw(scene) for kind in chosen], frame

    for drawn, frame in in_parallel(draw, steadied(in_parallel(measure, item.frames(), FEW)), FEW):
        for kind, by_suffix in zip(chosen, drawn, strict=True):
            for suffix, picture in by_suffix.items():
                sink.show(suffix, picture, frame, kind.packing)
    return {"divergence": viewing.divergence, "convergence": viewing.convergence}


def _from_file(item: Item, image: Rgb, bars: Bars, viewing: Viewing) -> Map:
    assert item.partner
    depth = depth_files.read_for_viewing(path := item.partner.path)
    if abs(image.shape[1] * len(depth) / (len(image) * depth.shape[1]) - 1) > 0.05:
        raise UserError(f"{path} does not have the shape of {item.path}.")
    return conversion.nearness_from_depth(depth, image.shape, bars, viewing.white, path)
