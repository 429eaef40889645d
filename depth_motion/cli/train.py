"""Train a model, or resume the run in a workdir."""

import argparse
from pathlib import Path


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Declares this command's flags."""
    parser.add_argument("--config", required=True, help="a config file, or a name such as kitti")
    parser.add_argument("--workdir", type=Path, help="where the run is kept (default: runs/CONFIG)")


def run(flags: argparse.Namespace, overrides: dict[str, str]) -> None:
    """Runs the command."""
    from depth_motion import settings

    config = settings.override(settings.get_config(flags.config), overrides)
    from depth_motion.training.loop import train

    train(config, flags.workdir or settings.default_workdir(flags.config), flags.started)
