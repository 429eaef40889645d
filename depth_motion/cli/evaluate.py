"""Score a workdir's latest checkpoint against true depth."""

import argparse
from pathlib import Path


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Declares this command's flags."""
    parser.add_argument("--workdir", type=Path, required=True, help="a training run's folder")


def run(flags: argparse.Namespace, overrides: dict[str, str]) -> None:
    """Runs the command."""
    from depth_motion.evaluation.evaluator import evaluate

    evaluate(flags.workdir, overrides)
