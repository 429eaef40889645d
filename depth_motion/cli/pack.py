"""Write a trained model as safetensors with its config and a model card, to share it."""

import argparse

from depth_motion.cli import arguments


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--workdir", required=True, help="a training run's folder")
    add("--output", required=True, help="the folder to write to")
    add("--no_scores", action="store_true", help="do not score it, as when the data is elsewhere")
    arguments.add_step(parser)


def run(flags: argparse.Namespace, overrides: dict[str, str]) -> None:
    arguments.require_trained(flags.workdir)
    from depth_motion.tools.sharing import pack

    print("Wrote", pack(flags.workdir, flags.output, overrides, not flags.no_scores, flags.step))
