"""The commands. Each module here adds its flags and runs; JAX is imported only then."""

import argparse
import sys
import time
from collections.abc import Sequence

from depth_motion.cli import evaluate, predict, train
from depth_motion.errors import UserError

_COMMANDS = {"train": train, "eval": evaluate, "predict": predict}
_OVERRIDES = "Any config value can be set as --config.KEY=VALUE, such as --config.data.root=DIR."


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs `depth-motion COMMAND ...`. A user's mistake ends in one message."""
    started = time.monotonic()
    parser = argparse.ArgumentParser(
        "depth-motion", description="Learn depth and motion from video."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=module.__doc__,
            description=module.__doc__,
            epilog=_OVERRIDES,
            allow_abbrev=False,
        )
        module.add_flags(command)
        command.set_defaults(run=module.run, started=started)
    flags, rest = parser.parse_known_args(arguments)
    try:
        overrides = parse_overrides(rest)
        quieten_libraries()
        flags.run(flags, overrides)
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def parse_overrides(words: list[str]) -> dict[str, str]:
    """Reads `--config.KEY=VALUE`, `--config.KEY VALUE`, and a bare `--config.KEY` as true."""
    overrides = {}
    while words:
        flag, equals, value = words.pop(0).partition("=")
        if not flag.startswith("--config."):
            raise UserError(f"Unknown argument {flag}. See --help.")
        if not equals:
            value = words.pop(0) if words and not words[0].startswith("--") else "true"
        overrides[flag.removeprefix("--config.")] = value
    return overrides


def quieten_libraries() -> None:
    """Leaves only the warnings and errors of libraries that log through absl."""
    from absl import logging

    logging.set_verbosity(logging.WARNING)
