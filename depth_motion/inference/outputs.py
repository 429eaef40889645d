"""Prediction from files to files."""

import dataclasses
import hashlib
import itertools
from pathlib import Path

from depth_motion import progress, threads
from depth_motion.errors import Unreadable, UserError
from depth_motion.inference import claims, outputs_3d
from depth_motion.io import camera_files, files, inputs, records
from depth_motion.io.inputs import Item
from depth_motion.io.sinks import Sink
from depth_motion.tasks import TASKS
from depth_motion.tasks.contract import Files, Options
from depth_motion.tasks.predictor import Predictor


def predict_files(
    predictor: Predictor | None, source: Path, output: Path, options: Options
) -> list[str]:
    """Writes the outputs of an image, a video or a folder of them, and returns their formats.

    Bad files are named once the rest is done.
    """
    plans = plan_files(predictor, source, output, options)

    def write(plan: claims.Plan) -> list[str] | UserError:
        try:
            return _write_item(predictor, options, output, plan)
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


def plan_files(
    predictor: Predictor | None, source: Path, output: Path, options: Options
) -> list[claims.Plan]:
    """What would be written for each input. Whatever can be refused before the work is."""
    items = inputs.list_items(source, options.sequence)
    takes_pairs = predictor and TASKS[predictor.task].takes_pairs
    if not takes_pairs and (options.right or options.packing or options.calibration):
        raise UserError(
            "Only a stereo matcher takes --right, --packing and --calibration. For one camera, "
            "give --intrinsics."
        )
    if other := options.right or options.depth:
        items = inputs.with_partners(items, other, is_depth=not options.right)
    items = [_with_camera(predictor, options, item) for item in items]
    plans = [_plan(predictor, options, item) for item in items]
    claims.refuse_conflicts(output, plans, options.frames)
    return plans


def _with_camera(predictor: Predictor | None, options: Options, item: Item) -> Item:
    """The one given, or else the one that this footage was trained with."""
    camera = None
    if options.intrinsics:
        camera = camera_files.read_camera(options.intrinsics, "--intrinsics", item.media.is_grey)
    elif predictor and predictor.config.data.intrinsics:
        camera = predictor.trained_camera(item.media.size)
    return dataclasses.replace(item, camera=camera)


def _plan(predictor: Predictor | None, options: Options, item: Item) -> claims.Plan:
    own, in_3d, names = dict[str, Files](), outputs_3d.FORMATS, options.formats
    if predictor:
        task = TASKS[predictor.task]
        own, names = dict(task.formats), task.plan(predictor, item, options)
        in_3d = {} if task.takes_pairs else in_3d
    elif item.is_clip:
        raise UserError(f"--depth goes with images, but {item.path} is a clip.")
    known = own | in_3d
    first = next(iter(known))
    for name in names:
        if name not in known:
            listed = ", ".join(known)
            raise UserError(f"Cannot write the format {name!r} here; choose from {listed}.")
        if known[name].needs_clip and not item.is_clip:
            raise UserError(f"The format {name} needs a video, or a folder with --sequence.")
    wanted = {name: known[name] for name in names or [first]}
    return item, wanted, first if own.keys() & wanted else claims.KIND_3D


def _write_item(
    predictor: Predictor | None, options: Options, output: Path, plan: claims.Plan
) -> list[str]:
    """Returns the formats, with the units of those that have any."""
    item, wanted, kind = plan
    in_3d = [name for name in wanted if name in outputs_3d.FORMATS]
    record = output / f"{item.stem}_{kind}.json"
    source, related = _source(predictor, options, item), claims.records_of(item, output)
    with records.publishing(record, source, related) as (folder, facts):
        facts["input"] = item.path.name
        facts |= predictor.about() if predictor else {}
        with Sink(item, folder, options.frames) as sink:
            if in_3d:
                facts |= outputs_3d.write_3d(predictor, item, sink, in_3d, options.viewing)
            if predictor and kind != claims.KIND_3D:
                facts |= TASKS[predictor.task].write(predictor, item, sink, list(wanted), options)
        if item.is_clip:
            facts |= {"frames": list(sink.times), "times": list(sink.times.values())}
        if item.camera and not item.camera.is_pinhole:
            facts["undistorted"] = True
        if item.faults:
            facts["faults"] = faults = [f"frame {n} {fault}" for n, fault in item.faults.items()]
            progress.notice(f"{item.path} has {len(faults)} bad frames: {progress.some(faults)}")
    measured = kind in wanted and wanted[kind].has_units and kind
    return [f"{name} ({facts['units']})" if name == measured else name for name in wanted]


def _source(predictor: Predictor | None, options: Options, item: Item) -> str:
    """A digest of all that decides an output, but for which formats are asked for."""
    paths = item.files
    content = [len(paths), *(files.checksum(path, 4) for path in paths[:: len(paths) // 16 + 1])]
    model = predictor and (predictor.step, predictor.origin)
    settings = dataclasses.replace(options, formats=(), frames=False, right=None, depth=None)
    return hashlib.sha256(repr((content, model, settings)).encode()).hexdigest()[:16]
