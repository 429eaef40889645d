"""Prediction from files to files."""

import dataclasses
import hashlib
import itertools
from collections.abc import Sequence
from pathlib import Path

from depth_motion import progress, threads
from depth_motion.errors import Unreadable, UserError
from depth_motion.inference import (
    claims,
    conversion,
    depth_outputs,
    disparity_outputs,
    inputs,
    stereo_outputs,
)
from depth_motion.inference.inputs import Item
from depth_motion.inference.predictor import Predictor
from depth_motion.inference.sinks import Sink
from depth_motion.io import camera_files, files, records
from depth_motion.io.records import Facts
from depth_motion.viewing import Viewing

# By task, the model's own outputs. Any but a stereo matcher can also make the 3D formats.
_OWN_FORMATS = {
    "motion": ("depth", "depth16", "points", "motion", "trajectory"),
    "depth": ("depth", "depth16", "points"),
    "view": ("right",),
    "disparity": ("disparity", "depth", "points"),
    "file": (),
}


@dataclasses.dataclass(frozen=True)
class Options:
    """The flags of run_predict.py beyond its input and output."""

    formats: Sequence[str] = ()  # By default, the model's own.
    sequence: bool = False  # Whether a folder's pictures are the frames of one clip.
    right: Path | None = None
    calibration: str = ""
    intrinsics: str = ""
    depth: Path | None = None  # A file or folder of depth to use instead of a model.
    viewing: Viewing = dataclasses.field(default_factory=Viewing)
    packing: str | None = None  # For a matcher with no `right`. A video is side by side by default.


def predict_files(
    predictor: Predictor | None,
    source: Path,
    output: Path,
    frames: bool = False,
    options: Options | None = None,
) -> list[str]:
    """Writes the outputs of an image, a video or a folder of them, and returns their formats.

    `frames` adds files for each frame of a clip. Bad files are named once the rest is done.
    """
    options = options or Options()
    items = inputs.list_items(source, options.sequence)
    _check(predictor, options, items, frames)
    if other := options.right or options.depth:
        items = inputs.with_partners(items, other, is_depth=not options.right)
    items = [_with_camera(predictor, options, item) for item in items]
    plans = [_plan(predictor, options, item) for item in items]
    claims.refuse_conflicts(output, plans, frames)

    def write(plan: claims.Plan) -> list[str] | UserError:
        try:
            return _write_item(predictor, options, output, frames, *plan)
        except UserError as error:
            if len(plans) == 1 or not isinstance(error, Unreadable):
                raise
            return error

    # While the device works on one image, others are read and written. A clip has its own threads.
    stills = threads.in_parallel(write, (p for p in plans if not p[0].is_clip), threads.FEW)
    done = itertools.chain(stills, (write(plan) for plan in plans if plan[0].is_clip))
    results = list(
        progress.counted(done, "Predicting", "files", total=len(plans)) if plans[1:] else done
    )
    if bad := [str(result) for result in results if isinstance(result, UserError)]:
        raise UserError(
            f"{len(bad)} of {len(plans)} files failed, and the rest are done. "
            + progress.some(bad, 40)
        )
    return list(dict.fromkeys(name for own in results if isinstance(own, list) for name in own))


def _with_camera(predictor: Predictor | None, options: Options, item: Item) -> Item:
    """The one given, or else the one that this footage was trained with."""
    camera = None
    if options.intrinsics:
        camera = camera_files.read_camera(options.intrinsics, "--intrinsics", item.media.is_grey)
    elif predictor and predictor.config.data.intrinsics:
        camera = predictor.trained_camera(item.media.size)
    return dataclasses.replace(item, camera=camera)


def _plan(predictor: Predictor | None, options: Options, item: Item) -> claims.Plan:
    own = _OWN_FORMATS[predictor.task] if predictor else ["sbs"]
    usual = own[:1]
    if predictor and predictor.task == "motion" and item.is_clip:
        knows_camera = item.camera or predictor.config.model.intrinsics != "given"
        usual = own if knows_camera else usual
    wanted = list(dict.fromkeys(options.formats or usual))
    if options.calibration and "disparity" in wanted and "depth" not in wanted:
        wanted.append("depth")
    return item, wanted, "3d" if conversion.FORMATS.keys() >= set(wanted) else own[0]


def _write_item(
    predictor: Predictor | None,
    options: Options,
    output: Path,
    every_frame: bool,
    item: Item,
    wanted: Sequence[str],
    kind: str,
) -> list[str]:
    """Returns the formats, with the units of those that have any."""
    in_3d = [name for name in wanted if name in conversion.FORMATS]
    record = output / f"{item.stem}_{kind}.json"
    source, related = _source(predictor, options, item), claims.records_of(item, output)
    with records.publishing(record, source, related) as (folder, facts):
        facts["input"] = item.path.name
        facts |= predictor.about() if predictor else {}
        with Sink(item, folder, every_frame) as sink:
            if in_3d:
                facts |= stereo_outputs.write_3d(predictor, item, sink, in_3d, options.viewing)
            if predictor and kind != "3d":
                facts |= _write_own(predictor, item, sink, wanted, options)
        if item.is_clip:
            facts |= {"frames": list(sink.times), "times": list(sink.times.values())}
        if item.camera and not item.camera.is_pinhole:
            facts["undistorted"] = True
        if item.faults:
            facts["faults"] = faults = [f"frame {n} {fault}" for n, fault in item.faults.items()]
            progress.notice(f"{item.path} has {len(faults)} bad frames: {progress.some(faults)}")
    return [f"{name} ({facts['units']})" if name == kind != "right" else name for name in wanted]


def _source(predictor: Predictor | None, options: Options, item: Item) -> str:
    """A digest of all that decides an output, but for which formats are asked for."""
    paths = item.files
    content = [len(paths), *(files.checksum(path, 4) for path in paths[:: len(paths) // 16 + 1])]
    model = predictor and (predictor.step, predictor.origin)
    settings = dataclasses.replace(options, formats=(), right=None, depth=None)
    return hashlib.sha256(repr((content, model, settings)).encode()).hexdigest()[:16]


def _write_own(
    predictor: Predictor, item: Item, sink: Sink, wanted: Sequence[str], options: Options
) -> Facts:
    if predictor.task == "disparity":
        text, packing = options.calibration, options.packing or "sbs"
        rig = camera_files.read_stereo_rig(text, item.media.is_grey) if text else None
        return disparity_outputs.write_disparity(predictor, item, sink, wanted, rig, packing)
    if predictor.task == "view":
        return stereo_outputs.write_right(predictor, item, sink)
    return depth_outputs.write_depth(predictor, item, sink, wanted)


def _check(predictor: Predictor | None, options: Options, items: list[Item], frames: bool) -> None:
    task = predictor.task if predictor else "file"
    clips = [item.path for item in items if item.is_clip]
    if task != "disparity" and (options.right or options.packing or options.calibration):
        raise UserError(
            "Only a stereo matcher takes --right, --packing and --calibration. For one camera, "
            "give --intrinsics."
        )
    if task == "disparity":
        _check_matching(options, all(item.is_video for item in items), bool(clips) and not frames)
    if clips and task == "file":
        raise UserError(f"--depth goes with images, but {clips[0]} is a clip.")
    known = [*_OWN_FORMATS[task], *(conversion.FORMATS if task != "disparity" else ())]
    for name in options.formats:
        if name not in known:
            listed = ", ".join(known)
            raise UserError(f"Cannot write the format {name!r} here; choose from {listed}.")
        if name in ("motion", "trajectory") and len(clips) < len(items):
            raise UserError(f"The format {name} needs a video, or a folder with --sequence.")


def _check_matching(options: Options, only_videos: bool, lacks_frames: bool) -> None:
    if bool(options.right) == bool(options.packing) and (options.right or not only_videos):
        raise UserError(
            "A stereo matcher needs either --right, or --packing if --input holds both views."
        )
    if options.intrinsics:
        raise UserError("A stereo matcher takes --calibration, not --intrinsics.")
    if {"depth", "points"} & set(options.formats) and not options.calibration:
        raise UserError("A pair's depth and points need its --calibration.")
    if "points" in options.formats and lacks_frames:
        raise UserError("A matcher gives a cloud for each frame of a clip, so it needs --frames.")
