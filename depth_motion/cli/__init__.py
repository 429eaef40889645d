"""The commands. Each module here adds its flags and runs; JAX is imported only then."""

import argparse
import contextlib
import signal
import sys
import time
from collections.abc import Iterator, Sequence

from absl.flags import argparse_flags

from depth_motion import settings
from depth_motion.cli import (
    arguments,
    evaluate,
    export,
    pack,
    predict,
    process,
    reconstruct,
    select,
    sweep,
    train,
)
from depth_motion.errors import UserError

_COMMANDS = {
    "train": train,
    "eval": evaluate,
    "predict": predict,
    "reconstruct": reconstruct,
    "select": select,
    "sweep": sweep,
    "export": export,
    "pack": pack,
}


def main(words: Sequence[str] | None = None) -> None:
    """Runs `depth-motion COMMAND ...`. A user's mistake ends in one message."""
    started = argparse.Namespace(started=time.monotonic())
    try:
        # Overrides come out first, so that one's value is not taken for another kind of argument.
        others = arguments.apply_absl_flags(sys.argv[1:] if words is None else words)
        overrides, own = arguments.split_overrides(others)
        flags, unknown = build_parser().parse_known_args(own, started)
        if unknown:
            raise UserError(f"Unknown argument {unknown[0].partition('=')[0]}. See --help.")
        arguments.require_paths(*map(overrides.get, settings.INPUT_PATHS))
        process.set_up()
        arguments.run_plugins(flags.plugin)
        with _unwinding_on_sigterm():
            flags.run(flags, overrides)
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


@contextlib.contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """By default the process would end on the spot, and leave its partial files behind."""
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)


def build_parser() -> argparse.ArgumentParser:
    """Every command with its own flags."""
    about = "Learn depth and 3D motion from images."
    parser = argparse_flags.ArgumentParser(prog="depth-motion", description=about)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        about = module.__doc__ or ""
        command = commands.add_parser(
            name,
            help=about,
            description=about,
            epilog=arguments.HELP,
            allow_abbrev=False,
        )
        module.add_flags(command)
        arguments.add_plugin_flag(command)
        command.set_defaults(run=module.run)
    return parser
