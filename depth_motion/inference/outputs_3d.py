"""The files of a 3D conversion."""

from collections.abc import Collection

import numpy as np

from depth_motion.errors import UserError
from depth_motion.inference import conversion
from depth_motion.inference.temporal_smoothing import SmoothedFrame, smooth_in_time
from depth_motion.io import depth as depth_files
from depth_motion.io.bars import Bars
from depth_motion.io.images import Map, Rgb
from depth_motion.io.inputs import Item
from depth_motion.io.media import Frame
from depth_motion.io.records import Facts
from depth_motion.io.sinks import Sink
from depth_motion.tasks.contract import Files
from depth_motion.tasks.predictor import Predictor
from depth_motion.threads import FEW, in_parallel
from depth_motion.viewing import Viewing

FORMATS = {name: Files([own.suffix], keeps_sound=True) for name, own in conversion.FORMATS.items()}


def write_3d(
    model: Predictor | None, item: Item, sink: Sink, wanted: Collection[str], viewing: Viewing
) -> Facts:
    """Every wanted format, from one pass over the frames. Without a model, depth is the partner."""
    chosen = [conversion.FORMATS[name] for name in wanted]

    def measure(frame: Frame) -> tuple[Rgb, tuple[Frame, Bars], Map]:
        bars = item.bars(frame.image)
        inner = np.ascontiguousarray(bars.crop(frame.image))
        own = model.inverse_depth(inner) if model else _from_file(item, frame.image, bars, viewing)
        return inner, (frame, bars), own

    def draw(smoothed: SmoothedFrame) -> tuple[list[dict[str, Rgb]], Frame]:
        frame, bars = smoothed.label
        renderer = conversion.Renderer(smoothed, viewing, model, not item.is_clip, bars)
        return [kind.draw(renderer) for kind in chosen], frame

    for drawn, frame in in_parallel(
        draw, smooth_in_time(in_parallel(measure, item.frames(), FEW)), FEW
    ):
        for kind, by_suffix in zip(chosen, drawn, strict=True):
            for suffix, picture in by_suffix.items():
                sink.show(suffix, picture, frame, kind.packing)
    return {"divergence": viewing.divergence, "convergence": viewing.convergence}


def _from_file(item: Item, image: Rgb, bars: Bars, viewing: Viewing) -> Map:
    assert item.partner
    depth = depth_files.read_for_viewing(path := item.partner.path)
    if abs(image.shape[1] * len(depth) / (len(image) * depth.shape[1]) - 1) > 0.05:
        raise UserError(f"{path} does not have the shape of {item.path}.")
    return conversion.inverse_depth_from_file(depth, image.shape, bars, viewing.white, path)
