"""Train a model, or resume the run in a workdir."""

import argparse

from depth_motion import settings
from depth_motion.cli import arguments


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", required=True, help="a config file, or a name such as kitti")
    parser.add_argument("--workdir", help="where the run is kept (default: runs/CONFIG)")
    parser.add_argument("--intrinsics", help="of your own footage: a file, or FX,FY,CX,CY")
    hosts = parser.add_argument_group("several hosts").add_argument
    hosts("--distributed", action="store_true", help="join the other processes, as under SLURM")
    hosts("--coordinator", metavar="HOST:PORT", help="the first process, if no scheduler says")
    hosts("--num_processes", type=int, help="with --coordinator")
    hosts("--process_id", type=int, help="with --coordinator, from 0")


def run(flags: argparse.Namespace, overrides: dict[str, str]) -> None:
    overrides |= {"data.intrinsics": flags.intrinsics} if flags.intrinsics else {}
    config = settings.override(settings.get_config(flags.config), overrides)
    workdir = flags.workdir or settings.default_workdir(flags.config)
    weights = overrides.get("model.encoder.weights", "")
    # A run that resumes or fine-tunes takes its weights from a checkpoint.
    is_new = arguments.is_untrained(workdir) and not config.get("init_from")
    if is_new and weights.endswith(settings.WEIGHTS_SUFFIX):
        arguments.require_paths(weights)
    if flags.distributed or flags.coordinator:
        from depth_motion.training import cluster

        cluster.join(flags.coordinator, flags.num_processes, flags.process_id)
    from depth_motion.training.loop import train

    train(config, workdir, flags.started)
