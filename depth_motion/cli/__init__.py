"""The commands. Each module here adds its flags and runs; JAX is imported only then."""

import argparse
import contextlib
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

from depth_motion.cli import absl_flags, arguments, evaluate, export, predict, select, sweep, train
from depth_motion.errors import UserError

_COMMANDS = {
    "train": train,
    "eval": evaluate,
    "predict": predict,
    "select": select,
    "sweep": sweep,
    "export": export,
}
_OVERRIDES = "Any config value can be set as --config.KEY=VALUE, such as --config.data.root=DIR."


def main(words: Sequence[str] | None = None) -> None:
    """Runs `depth-motion COMMAND ...`. A user's mistake ends in one message."""
    started = argparse.Namespace(started=time.monotonic())
    try:
        # Overrides come out first, so that one's value is not taken for another kind of argument.
        own, rest = arguments.split(absl_flags.parse(sys.argv[1:] if words is None else words))
        flags, unknown = build_parser().parse_known_args(own, started)

        from depth_motion import runtime, settings

        overrides = arguments.parse_overrides(unknown + rest)
        arguments.require_paths(*map(overrides.get, settings.INPUT_PATHS))
        runtime.quieten_libraries()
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
    parser = argparse.ArgumentParser("depth-motion", description=about)
    _add_helpfull(parser)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        about = module.__doc__ or ""
        command = commands.add_parser(
            name,
            help=about,
            description=about,
            epilog=f"{_OVERRIDES} {absl_flags.HELP}",
            allow_abbrev=False,
        )
        _add_helpfull(command)
        module.add_flags(command)
        command.set_defaults(run=module.run)
    return parser


def _add_helpfull(parser: argparse.ArgumentParser) -> None:
    class FullHelp(argparse.Action):
        def __call__(self, *_: Any, **__: Any) -> None:
            print(parser.format_help(), absl_flags.full_help())
            parser.exit()

    parser.add_argument("--helpfull", nargs=0, action=FullHelp, help="show absl's flags as well")
