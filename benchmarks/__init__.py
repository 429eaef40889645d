"""Speed and memory measurements. docs/benchmarks.md holds their results."""

import argparse

from ml_collections import ConfigDict

from depth_motion import cli, settings


def parse_with_config(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, ConfigDict]:
    """Parses a benchmark's flags, with --config and its overrides as run_train.py takes them."""
    parser.add_argument("--config", default="kitti")
    flags, rest = parser.parse_known_args()
    cli.quieten_libraries()
    return flags, settings.override(settings.get_config(flags.config), cli.parse_overrides(rest))
