"""The commands. Each module here adds its flags and runs; JAX is imported only then."""

import argparse
import sys
import time
from collections.abc import Sequence

from depth_motion.cli import evaluate, export, predict, select, sweep, train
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


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs `depth-motion COMMAND ...`. A user's mistake ends in one message."""
    started = time.monotonic()
    parser = argparse.ArgumentParser(
        "depth-motion", description="Learn depth and 3D motion from images."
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
    # Overrides come out first, so that one's value is not taken for a positional argument.
    own, rest = _split(sys.argv[1:] if arguments is None else arguments)
    flags, unknown = parser.parse_known_args(own)
    try:
        overrides = parse_overrides(unknown + rest)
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


def _split(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The command's own words, and those of the overrides."""
    parts: tuple[list[str], list[str]] = [], []
    for before, word in zip(["", *words], words, strict=False):
        is_value = (
            before.startswith("--config.") and "=" not in before and not word.startswith("--")
        )
        parts[word.startswith("--config.") or is_value].append(word)
    return parts


def quieten_libraries() -> None:
    """Leaves only the warnings and errors of libraries that log through absl."""
    from absl import logging

    logging.set_verbosity(logging.WARNING)
