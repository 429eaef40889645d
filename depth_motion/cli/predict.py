"""Write the depth of an image, a video or a folder of them."""

import argparse
from pathlib import Path

from depth_motion.errors import UserError


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Declares this command's flags."""
    parser.add_argument("--workdir", type=Path, required=True, help="a training run's folder")
    parser.add_argument("--input", type=Path, required=True, help="an image, a video or a folder")
    parser.add_argument("--output", type=Path, required=True, help="the folder to write to")
    parser.add_argument("--frames", action="store_true", help="also write each frame of a video")


def run(flags: argparse.Namespace, overrides: dict[str, str]) -> None:
    """Runs the command."""
    if not flags.input.exists():
        raise UserError(f"{flags.input} does not exist.")
    from depth_motion.inference.outputs import predict_files
    from depth_motion.inference.predictor import load

    predictor = load(flags.workdir, overrides)
    predict_files(predictor, flags.input, flags.output, flags.frames)
    print(f"Wrote depth ({predictor.units}) to {flags.output}")
