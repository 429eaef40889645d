"""Prediction from files to files."""

import collections
import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from tqdm.auto import tqdm

from depth_motion.errors import UserError
from depth_motion.inference import conversion, depth_outputs, stereo_outputs
from depth_motion.inference.predictor import Predictor
from depth_motion.inference.sinks import Facts, Item, Sink
from depth_motion.io import depth as depth_files
from depth_motion.io import files, images, video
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
_WRITTEN = re.compile(  # The endings of the pictures and videos that we write.
    r"_(depth(16)?|motion|right|disparity|valid|LRF_Full_SBS|LR|TBF_fulltb|TB|RLF_cross|RGBD|redcyan"
    r"|rows|columns|view\d\d|qs\d+x\d+a[\d.]+|lenticular)\.(png|mp4|mov|mkv)$",
    re.IGNORECASE,
)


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
    items = _items(source, options.sequence)
    _check(predictor, options, items)
    partners = _partners(items, options.right, options.depth)
    _protect_inputs(items, [*(item.path for item in items), *partners.values()], output)
    written: dict[str, None] = {}
    for item in tqdm(items, unit=" files", disable=len(items) == 1 or None):
        wanted = list(dict.fromkeys(options.formats or _usual_formats(predictor, item, options)))
        written |= dict.fromkeys(wanted)
        with Sink(item, output, frames) as sink:
            facts = _write(predictor, item, sink, wanted, options, partners.get(item.path))
        about = {"units": predictor.units, "step": predictor.step} if predictor else {}
        only_3d = set(wanted) <= conversion.FORMATS.keys()
        kind = _OWN_FORMATS[predictor.task][0] if predictor and not only_3d else "3d"
        files.write_json(sink.whole(f"_{kind}.json"), {"input": item.path.name, **about, **facts})
    return list(written)


def _write(
    predictor: Predictor | None,
    item: Item,
    sink: Sink,
    wanted: list[str],
    options: Options,
    partner: Path | None,
) -> Facts:
    in_3d = [name for name in wanted if name in conversion.FORMATS]
    if not predictor:
        assert partner
        depth = depth_files.check(depth_files.read_any(partner), partner)

        def nearness(image: images.Rgb) -> conversion.Map:
            if abs(image.shape[1] * len(depth) / (len(image) * depth.shape[1]) - 1) > 0.05:
                raise UserError(f"{partner} does not have the shape of {item.path}.")
            return conversion.nearness_from_depth(depth)

        return stereo_outputs.write_3d(nearness, None, item, sink, in_3d, options.viewing)
    if partner:
        return stereo_outputs.write_disparity(predictor, item, sink, partner, options.rig)
    facts: Facts = {}
    if in_3d:
        facts |= stereo_outputs.write_3d(
            predictor.nearness, predictor, item, sink, in_3d, options.viewing
        )
    if "right" in wanted:
        facts |= stereo_outputs.write_right(predictor, item, sink)
    elif wanted != in_3d:
        facts |= depth_outputs.write_depth(predictor, item, sink, wanted, options.intrinsics)
    return facts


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
            raise UserError(
                f"Cannot write the format {name!r} here; choose from {', '.join(known)}."
            )
        if name in ("motion", "trajectory") and len(clips) < len(items):
            raise UserError(
                f"The format {name} needs a video, or a folder of frames with --sequence."
            )


def _items(source: Path, sequence: bool) -> list[Item]:
    """A stem for each input, such that no two inputs share an output."""
    suffixes = images.SUFFIXES + (() if sequence else video.SUFFIXES)
    paths = files.list_files(source, suffixes) if source.is_dir() else [source]
    if not paths:
        raise UserError(f"{source} holds no images or videos.")
    if sequence and source.is_dir():
        return [Item(source.resolve(), source.resolve().name)]
    uses = collections.Counter(path.stem.lower() for path in paths)
    items = [Item(path, path.stem if uses[path.stem.lower()] == 1 else path.name) for path in paths]
    stem, count = collections.Counter(item.stem for item in items).most_common(1)[0]
    if count > 1:
        raise UserError(f"Two inputs in {source} would both be written as {stem}. Rename one.")
    return items


def _partners(items: list[Item], right: Path | None, depth: Path | None) -> dict[Path, Path]:
    """Each input's right view or depth file. In a folder, it has the input's name."""
    other = right or depth
    if not other:
        return {}
    if not other.is_dir():
        if len(items) > 1:
            raise UserError(f"--input is a folder, so {other} should be one too.")
        return {items[0].path: other}
    # Later entries win, so an array is preferred to the picture of it.
    arrays = files.list_files(other, (".npy", ".pfm")) if depth else []
    found = files.list_files(other, images.SUFFIXES) + arrays
    by_name = {_common_part(path): path for path in found}
    exact = {path.name: path for path in found} if right else {}
    partners = {}
    for item in items:
        if not (partner := exact.get(item.path.name) or by_name.get(_common_part(item.path))):
            raise UserError(f"{other} has no file for {item.path.name}.")
        if partner.resolve() == item.path.resolve():
            raise UserError(f"{partner} cannot be its own partner. Use two folders.")
        partners[item.path] = partner
    return partners


def _common_part(path: Path) -> str:
    return re.sub(r"left|right|_depth$", "", path.stem.lower())


def _protect_inputs(items: list[Item], inputs: list[Path], output: Path) -> None:
    stems, folder = {item.stem.lower() for item in items}, output.resolve()
    for path in inputs:
        for place in {path.parent.resolve() / path.name, path.resolve()}:
            ending = _WRITTEN.search(place.name)
            if ending and place.parent == folder and place.name[: ending.start()].lower() in stems:
                raise UserError(f"{path} is an input. Choose another --output folder.")
