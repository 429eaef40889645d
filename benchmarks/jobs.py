"""What `benchmarks.commands` times: every feature of every method, for an input of any length."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.inputs import DRIVE_FRAMES, LIDAR_EVERY, Inputs

CONFIGS = ("kitti", "stereo_kitti", "view_synthesis_kitti", "supervised_kitti")
OUTPUT = "out"  # In the folder that a job runs in.
_STEPS, _PAIRS, _PICTURES, _FRAMES = 16, 2, 4, 10
_SCANS = DRIVE_FRAMES // LIDAR_EVERY


@dataclasses.dataclass(frozen=True)
class Job:
    """One piece of work, in each interface that offers it."""

    count: int  # Of frames, images, pairs or steps.
    command: str = ""  # The words after `depth-motion`.
    python: str = ""  # What follows `import depth_motion as dm`.


def by_name(inputs: Inputs, runs: Path) -> Iterator[tuple[str, Callable[[int], Job]]]:
    """Each job as a function of its scale. `runs` holds a trained workdir for each config."""
    for config in CONFIGS:
        for feature in (prepare, train, evaluate, predict, video, convert, export):
            if config != "stereo_kitti" or feature not in (video, convert):
                yield f"{config} {feature.__name__}", partial(feature, inputs, runs / config)
    yield "select", partial(select, inputs)


def prepare(inputs: Inputs, workdir: Path, scale: int) -> Job:
    """Preparation has no command: it is the start of training."""
    root = _dataset(inputs, workdir, scale)
    counts = {"kitti": 2 * DRIVE_FRAMES, "stereo_kitti": _PAIRS, "supervised_kitti": 2 * _SCANS}
    program = (
        "from depth_motion import methods; from depth_motion.data import datasets; "
        f"c = dm.get_config('{workdir.name}'); c.data.root = '{root}'; "
        "datasets.open_frames(c.data, 'train', methods.build(c).fields)"
    )
    return Job(scale * counts.get(workdir.name, DRIVE_FRAMES), python=program)


def train(inputs: Inputs, workdir: Path, scale: int) -> Job:
    """Both the data and the steps grow."""
    root, steps = _dataset(inputs, workdir, scale), scale * _STEPS
    return Job(
        steps,
        f"train --config={workdir.name} --config.data.root={root} --workdir=run "
        f"--config.train.num_steps={steps} --config.train.log_seconds=1",
        f"c = dm.get_config('{workdir.name}'); c.data.root = '{root}'; "
        f"c.train.num_steps, c.train.log_seconds = {steps}, 1.0; dm.train(c, 'run')",
    )


def evaluate(inputs: Inputs, workdir: Path, scale: int) -> Job:
    """On the training split, whose length can be chosen."""
    root = _dataset(inputs, workdir, scale)
    counts = {"stereo_kitti": _PAIRS, "view_synthesis_kitti": DRIVE_FRAMES}
    return Job(
        scale * counts.get(workdir.name, _SCANS),
        f"eval --workdir={workdir} --config.data.root={root} --config.eval.split=train",
        f"dm.evaluate('{workdir}', {{'data.root': '{root}', 'eval.split': 'train'}})",
    )


def predict(inputs: Inputs, workdir: Path, scale: int) -> Job:
    """A folder of mixed sizes. Python writes no files."""
    count = scale * _PICTURES
    command, call = _predict(workdir, left := inputs.pictures(count)), "depth(path)"
    if workdir.name == "stereo_kitti":
        right = inputs.pictures(count, "image_3")
        command, call = f"{command} --right={right}", f"disparity(path, '{right}/' + path.name)"
    if workdir.name == "view_synthesis_kitti":
        call = "right_view(path)"
    return Job(count, command, _for_each(left, workdir, f"model.{call}"))


def video(inputs: Inputs, workdir: Path, scale: int) -> Job:
    """All that the model writes of a video by default."""
    camera = " --intrinsics=744,1385,628,332" if workdir.name == "kitti" else ""
    return Job(scale * _FRAMES, _predict(workdir, inputs.clip(scale * _FRAMES)) + camera)


def convert(inputs: Inputs, workdir: Path, scale: int) -> Job:
    """To side by side: a video, or for the supervised model a folder of pictures."""
    if workdir.name != "supervised_kitti":
        clip = inputs.clip(scale * _FRAMES)
        return Job(scale * _FRAMES, f"{_predict(workdir, clip)} --formats=sbs")
    folder = inputs.pictures(scale * _PICTURES)
    program = _for_each(folder, workdir, "dm.to_3d(path, model, 'sbs')")
    return Job(scale * _PICTURES, f"{_predict(workdir, folder)} --formats=sbs", program)


def export(inputs: Inputs, workdir: Path, scale: int) -> Job:
    """The pixels grow."""
    width, height = (round(side * scale**0.5) for side in (1242, 375))
    return Job(0, f"export --workdir={workdir} --output={OUTPUT} --size={width}x{height}")


def select(inputs: Inputs, scale: int) -> Job:
    """Ranks one candidate for one target."""
    folder = inputs.pictures(10 * scale)
    return Job(20 * scale, f"select --input={folder} {folder}")


def _dataset(inputs: Inputs, workdir: Path, scale: int) -> Path:
    is_stereo = workdir.name == "stereo_kitti"
    return inputs.stereo_set(scale * _PAIRS) if is_stereo else inputs.raw(scale)


def _predict(workdir: Path, source: Path) -> str:
    return f"predict --workdir={workdir} --input={source} --output={OUTPUT}"


def _for_each(folder: Path, workdir: Path, call: str) -> str:
    return (
        f"import pathlib; model = dm.load('{workdir}')\n"
        f"for path in pathlib.Path('{folder}').iterdir(): {call}"
    )
