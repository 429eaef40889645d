"""Train and compare variants of a config with several seeds, on the split val. It resumes."""

import argparse
from pathlib import Path

from depth_motion import settings
from depth_motion.errors import UserError, choose


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", required=True, help="a config file, or a name such as kitti")
    add("--workdir", type=Path, help="where the runs are kept (default: runs/CONFIG_sweep)")
    add("--seeds", type=int, default=3, help="runs of each variant (default: 3)")
    add("--only", default="", help="some of the config's variants, separated by commas")
    add(
        "--vary",
        action="append",
        default=[],
        metavar="KEY=VALUE,VALUE",
        help="values of a setting to try instead of those variants; repeat it for a grid",
    )


def run(flags: argparse.Namespace, overrides: dict[str, str]) -> None:
    if flags.seeds < 1:
        raise UserError("--seeds must be at least 1.")
    for key in overrides.keys() & {axis.partition("=")[0] for axis in flags.vary}:
        raise UserError(f"Give --config.{key} or --vary={key}, not both.")
    config = settings.override(settings.get_config(flags.config), overrides)
    variants = {"": {}} if flags.vary and not flags.only else settings.get_sweep(flags.config)
    if flags.only:
        variants = {name: choose(variants, name, "get_sweep") for name in flags.only.split(",")}
    from depth_motion.tools.sweep import sweep
    from depth_motion.tools.variants import varied

    folder = flags.workdir or Path(f"{settings.default_workdir(flags.config)}_sweep")
    sweep(config, varied(variants, flags.vary), flags.seeds, folder, overrides.get("eval.split"))
