"""Write a trained model, with its preprocessing, as a jax.export program."""

import argparse
import re
from pathlib import Path

from depth_motion.cli import arguments
from depth_motion.errors import UserError


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--workdir", required=True, help=arguments.WORKDIR)
    add("--output", type=Path, required=True, help="the folder to write to")
    add("--size", metavar="WIDTHxHEIGHT", help="of its input (default: the network's own)")
    arguments.add_step(parser)


def run(flags: argparse.Namespace, overrides: dict[str, str]) -> None:
    sides = re.fullmatch(r"([1-9]\d*)x([1-9]\d*)", flags.size or "")
    if flags.size and not sides:
        raise UserError(f"--size takes a value like 1242x375, not {flags.size!r}.")
    arguments.require_trained(flags.workdir)
    from depth_motion.inference.export import export
    from depth_motion.inference.loading import load

    size = (int(sides[2]), int(sides[1])) if sides else None
    print("Wrote", *export(load(flags.workdir, overrides, step=flags.step), flags.output, size))
