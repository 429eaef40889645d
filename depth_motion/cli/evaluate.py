"""Score a workdir, a baseline or saved predictions; or write a submission to a benchmark."""

import argparse

from depth_motion import settings
from depth_motion.cli import arguments
from depth_motion.errors import UserError

_OPTIONS = ("predictions", "metres", "save", "form", "figures", "masks", "boxes")


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--workdir", help=f"{arguments.WORKDIR}; with --predictions, where the results go")
    add("--config", help="instead, a baseline such as stereo_baseline:ncc")
    add("--follow", action="store_true", help="score each new checkpoint until training ends")
    arguments.add_step(parser)
    add("--predictions", help="score this .npy file or folder on the data of --config (or kitti)")
    add("--metres", type=float, help="metres in a unit of those, to score them without scaling")
    add("--save", help="a new .npy file or folder for the predictions, or a submission's .zip")
    add("--form", help="of the predictions that are read or saved: depth or inverse_depth")
    add("--figures", help="images to draw at full size, by name, number or pattern")
    add("--masks", help="a folder of PNGs of classes, each of which is also scored apart")
    add("--boxes", action="store_true", help="likewise by KITTI's tracked boxes and their motion")
    add("--submit", help="a server to write for: kitti_depth, kitti2012, kitti2015 or middlebury")


def run(flags: argparse.Namespace, overrides: dict[str, str]) -> None:
    options = {key: vars(flags)[key] for key in _OPTIONS if vars(flags)[key]}
    _check(flags, set(options))
    config = settings.get_config(flags.config) if flags.config else None
    if flags.follow:
        from depth_motion.evaluation.following import follow

        follow(flags.workdir, overrides)
    elif flags.submit:
        from depth_motion.evaluation.submission import submit
        from depth_motion.inference.loading import load

        model = load(config or flags.workdir, overrides, step=flags.step)
        submit(model, flags.submit, flags.save or "")
    else:
        from depth_motion.evaluation.evaluator import evaluate

        name = "predictions" if flags.predictions else flags.config
        workdir = flags.workdir or settings.default_workdir(name)
        evaluate(workdir, overrides, config, flags.step, **options)


def _check(flags: argparse.Namespace, options: set[str]) -> None:
    if not (flags.workdir or flags.config or flags.predictions) or (flags.config and flags.follow):
        raise UserError(
            "Give the --workdir of a training run, the --config of a baseline, or --predictions."
        )
    if flags.follow and (options or flags.submit):
        raise UserError(f"Give --follow or --{min(options, default='submit')}, not both.")
    if flags.step is not None and (flags.follow or flags.predictions):
        raise UserError(
            f"Give --step or --{'follow' if flags.follow else 'predictions'}, not both."
        )
    arguments.refuse_stray_step(flags)
    if flags.submit and (stray := options - {"save"}):
        raise UserError(f"Give --submit or --{min(stray)}, not both.")
    if not (flags.config or flags.follow or flags.predictions):
        arguments.require_trained(flags.workdir)
