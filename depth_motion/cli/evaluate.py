"""Score a workdir's latest checkpoint, or a baseline, against the truth."""

import argparse

from depth_motion import settings
from depth_motion.cli import arguments
from depth_motion.errors import UserError


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--workdir", help=arguments.WORKDIR)
    add("--config", help="instead, a baseline such as stereo_baseline:ncc")
    add("--follow", action="store_true", help="score each new checkpoint until training ends")
    arguments.add_step(parser)


def run(flags: argparse.Namespace, overrides: dict[str, str]) -> None:
    if not (flags.workdir or flags.config) or (flags.config and flags.follow):
        raise UserError("Give the --workdir of a training run, or the --config of a baseline.")
    if flags.follow and flags.step is not None:
        raise UserError("Give --step or --follow, not both.")
    arguments.refuse_stray_step(flags)
    if not (flags.config or flags.follow):
        arguments.require_trained(flags.workdir)
    config = settings.get_config(flags.config) if flags.config else None
    if flags.follow:
        from depth_motion.evaluation.following import follow

        follow(flags.workdir, overrides)
    else:
        from depth_motion.evaluation.evaluator import evaluate

        workdir = flags.workdir or settings.default_workdir(flags.config)
        evaluate(workdir, overrides, config, step=flags.step)
