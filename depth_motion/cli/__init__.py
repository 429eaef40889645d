"""The commands. Each module here adds its flags and runs; JAX is imported only then."""

import argparse
import sys
import time
from collections.abc import Sequence

from depth_motion.cli import arguments, evaluate, export, predict, select, sweep, train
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
    # Overrides come out first, so that one's value is not taken for a positional argument.
    own, rest = arguments.split(sys.argv[1:] if words is None else words)
    flags, unknown = build_parser().parse_known_args(own, started)

    from depth_motion import runtime, settings

    try:
        overrides = arguments.parse_overrides(unknown + rest)
        arguments.require_paths(*map(overrides.get, settings.INPUT_PATHS))
        runtime.quieten_libraries()
        flags.run(flags, overrides)
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def build_parser() -> argparse.ArgumentParser:
    """Every command with its own flags."""
    about = "Learn depth and 3D motion from images."
    parser = argparse.ArgumentParser("depth-motion", description=about)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        about = module.__doc__ or ""
        command = commands.add_parser(
            name, help=about, description=about, epilog=_OVERRIDES, allow_abbrev=False
        )
        module.add_flags(command)
        command.set_defaults(run=module.run)
    return parser
