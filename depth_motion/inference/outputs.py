"""Prediction from files to files."""

import dataclasses
import itertools
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tqdm.auto import tqdm

from depth_motion import threads
from depth_motion.errors import UserError
from depth_motion.inference import conversion, depth_outputs, inputs, stereo_outputs
from depth_motion.inference.inputs import Item
from depth_motion.inference.predictor import Predictor
from depth_motion.inference.sinks import Destination, Facts, Sink
from depth_motion.io import files
from depth_motion.io.calibration import StereoRig
from depth_motion.viewing import Viewing

# By task, the model's own outputs. Any but a stereo matcher can also make the 3D formats.
_OWN_FORMATS = {
    "motion": ("depth", "depth16", "points", "motion", "trajectory"),
    "depth": ("depth", "depth16", "points"),
    "view": ("right",),
    "disparity": ("disparity",),
    "file": (),
}


@dataclasses.dataclass(frozen=True)
class Options:
    """The flags of run_predict.py beyond its input and output."""

    formats: Sequence[str] = ()  # By default, the model's own.
    sequence: bool = False  # Whether a folder's pictures are the frames of one clip.
    right: Path | None = None
    rig: StereoRig | None = None
    intrinsics: Sequence[float] | None = None
    depth: Path | None = None  # A file or folder of depth to use instead of a model.
    viewing: Viewing = dataclasses.field(default_factory=Viewing)


def predict_files(
    predictor: Predictor | None,
    source: Path,
    output: Path,
    frames: bool = False,
    options: Options | None = None,
) -> list[str]:
    """Writes the outputs of an image, a video or a folder of them, and returns their formats.

    `frames` adds files for each frame of a clip.
    """
    options = options or Options()
    items = inputs.list_items(source, options.sequence)
    _check(predictor, options, items)
    if other := options.right or options.depth:
        items = inputs.with_partners(items, other, is_depth=not options.right)
    destination = Destination(output, (path for item in items for path in item.files))
    write = partial(_write_item, predictor, options, destination, frames)
    # While the device works on one image, others are read and written. A clip has its own threads.
    stills = threads.in_parallel(write, (item for item in items if not item.is_clip), threads.FEW)
    done = itertools.chain(stills, (write(item) for item in items if item.is_clip))
    bar = tqdm(done, total=len(items), unit=" files", disable=len(items) == 1 or None)
    return list(dict.fromkeys(name for formats in bar for name in formats))


def _write_item(
    predictor: Predictor | None,
    options: Options,
    destination: Destination,
    every_frame: bool,
    item: Item,
) -> list[str]:
    wanted = list(dict.fromkeys(options.formats or _usual_formats(predictor, item, options)))
    in_3d = [name for name in wanted if name in conversion.FORMATS]
    facts: Facts = {"input": item.path.name}
    facts |= {"units": predictor.units, "step": predictor.step} if predictor else {}
    kind = "3d"
    with Sink(item, destination, every_frame) as sink:
        if in_3d:
            facts |= stereo_outputs.write_3d(predictor, item, sink, in_3d, options.viewing)
        if predictor and wanted != in_3d:
            kind = _OWN_FORMATS[predictor.task][0]
            facts |= _write_own(predictor, item, sink, wanted, options)
    files.write_json(sink.whole(f"_{kind}.json"), facts)
    return wanted


def _write_own(
    predictor: Predictor, item: Item, sink: Sink, wanted: list[str], options: Options
) -> Facts:
    if predictor.task == "disparity":
        return stereo_outputs.write_disparity(predictor, item, sink, options.rig)
    if predictor.task == "view":
        return stereo_outputs.write_right(predictor, item, sink)
    return depth_outputs.write_depth(predictor, item, sink, wanted, options.intrinsics)


def _usual_formats(predictor: Predictor | None, item: Item, options: Options) -> Sequence[str]:
    if not predictor:
        return ["sbs"]
    own = _OWN_FORMATS[predictor.task]
    knows_camera = predictor.task == "motion" and (
        predictor.config.model.intrinsics != "given" or options.intrinsics
    )
    return own if item.is_clip and knows_camera else own[:1]


def _check(predictor: Predictor | None, options: Options, items: list[Item]) -> None:
    task = predictor.task if predictor else "file"
    clips = [item.path for item in items if item.is_clip]
    if (task == "disparity") != bool(options.right):
        raise UserError("Only a stereo matcher takes --right, and it needs it.")
    if options.rig and not options.right:
        raise UserError("--calibration describes a stereo pair. For one camera, give --intrinsics.")
    if clips and task in ("disparity", "file"):
        raise UserError(f"--right and --depth go with images, but {clips[0]} is a clip.")
    known = [*_OWN_FORMATS[task], *(conversion.FORMATS if task != "disparity" else ())]
    for name in options.formats:
        if name not in known:
            listed = ", ".join(known)
            raise UserError(f"Cannot write the format {name!r} here; choose from {listed}.")
        if name in ("motion", "trajectory") and len(clips) < len(items):
            raise UserError(f"The format {name} needs a video, or a folder with --sequence.")
