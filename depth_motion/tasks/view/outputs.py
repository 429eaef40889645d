"""The files of a view-synthesis model."""

from collections.abc import Collection

from depth_motion.data.pipeline import Example
from depth_motion.io import encoding, images, pictures
from depth_motion.io.inputs import Item
from depth_motion.io.media import Frame
from depth_motion.io.records import Facts
from depth_motion.io.sinks import Sink
from depth_motion.tasks.contract import Files, Options
from depth_motion.tasks.predictor import Predictor
from depth_motion.threads import FEW, in_parallel

FORMATS = {
    "right": Files(
        ["_right"], ["_disparity.npy", "_disparity.png"], keeps_sound=True, has_units=False
    )
}


def write(
    predictor: Predictor, item: Item, sink: Sink, wanted: Collection[str], options: Options
) -> Facts:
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
