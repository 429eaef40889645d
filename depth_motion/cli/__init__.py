"""The commands. Each module here adds its flags and runs; JAX is imported only then."""

import argparse
import sys
import time
from collections.abc import Sequence
from pathlib import Path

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
        _check_paths(flags, overrides)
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


def _check_paths(flags: argparse.Namespace, overrides: dict[str, str]) -> None:
    """Answers a mistyped path before JAX is imported."""
    given = vars(flags)
    paths = [overrides.get(key) for key in ("data.root", "init_from")]
    paths += [given.get(key) for key in ("input", "right", "depth") if flags.run is predict.run]
    for path in filter(None, paths):
        if _is_absent(path):
            raise UserError(f"{path} does not exist.")
    makes_workdir = given.get("config") or given.get("follow")
    if given.get("workdir") and not makes_workdir and _is_absent(f"{flags.workdir}/checkpoints"):
        raise UserError(
            f"{flags.workdir} holds no checkpoint. Pass the --workdir of a training run."
        )


def _is_absent(path: str | Path) -> bool:
    return "://" not in str(path) and not Path(path).expanduser().exists()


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
    # Orbax logs a failed save from each of its threads, before raising what we then report.
    logging.get_absl_logger().addFilter(
        lambda r: "orbax" not in r.pathname or r.levelname != "ERROR"
    )
