"""Rank datasets by how well they should train a model for your images."""

import argparse
from pathlib import Path

from depth_motion import settings
from depth_motion.cli import arguments
from depth_motion.errors import UserError


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    candidate = "such as kitti2015=DIR, or a plain folder of pictures or videos"
    add("candidates", nargs="+", metavar="[LAYOUT=]FOLDER", help=candidate)
    mode = parser.add_mutually_exclusive_group(required=True).add_argument
    mode("--input", metavar="[LAYOUT=]PATH", help="your image, video or folder")
    mode("--fit", metavar="CONFIG", help="instead, train on each candidate and fit the weights")
    add("--weights", type=Path, help="a fit's result.json (default: equal weights)")
    add("--output", type=Path, help="a folder for the JSON and a fit's runs and plots")
    add("--all_measures", action="store_true", help="add the measures that the score leaves out")


def run(flags: argparse.Namespace, overrides: dict[str, str]) -> None:
    sets = {text: _dataset(text) for text in flags.candidates}
    target = _dataset(flags.input) if flags.input else None
    arguments.require_paths(flags.weights)

    if target:
        for key in overrides.keys() - {"seed", "data.held_out"}:
            raise UserError(f"Ranking takes only config.seed and config.data.held_out, not {key}.")
        from depth_motion.tools.training_sets import rank

        base = settings.override(settings.get_config("stereo_baseline"), overrides)
        rank(base, target, sets, flags.weights, flags.output, flags.all_measures)
    else:
        config = settings.override(settings.get_config(flags.fit), overrides)
        from depth_motion.tools.weight_fitting import fit

        fit(config, sets, flags.output or Path("runs/selection"))


def _dataset(text: str) -> dict[str, str]:
    names_layout = "=" in text and not Path(text).exists()
    name, root = text.split("=", 1) if names_layout else ("footage", text)
    arguments.require_paths(root)
    return {"data.name": name, "data.root": root}
