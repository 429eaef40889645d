"""What the commands share: config overrides, and paths that are checked before JAX is imported."""

from collections.abc import Sequence
from pathlib import Path

from depth_motion.errors import NO_CHECKPOINT, UserError

_PREFIX = "--config."


def split(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The command's own words, and those of the overrides."""
    own, overrides = list[str](), list[str]()
    for before, word in zip(["", *words], words, strict=False):
        is_value = before.startswith(_PREFIX) and "=" not in before and not word.startswith("--")
        (overrides if is_value or word.startswith(_PREFIX) else own).append(word)
    return own, overrides


def parse_overrides(words: list[str]) -> dict[str, str]:
    """Reads `--config.KEY=VALUE`, `--config.KEY VALUE`, and a bare `--config.KEY` as true."""
    overrides = {}
    while words:
        flag, equals, value = words.pop(0).partition("=")
        if not flag.startswith(_PREFIX):
            raise UserError(f"Unknown argument {flag}. See --help.")
        if not equals:
            value = words.pop(0) if words and not words[0].startswith("--") else "true"
        overrides[flag.removeprefix(_PREFIX)] = value
    return overrides


def require_paths(*paths: str | Path | None) -> None:
    """Refuses any that is given and does not exist."""
    for path in paths:
        if path and _is_absent(path):
            raise UserError(f"{path} does not exist.")


def require_trained(workdir: str | None) -> None:
    """Refuses a workdir that is given and has never been trained in."""
    if workdir and is_untrained(workdir):
        raise UserError(NO_CHECKPOINT.format(workdir))


def is_untrained(workdir: str | Path) -> bool:
    """Whether it surely holds no checkpoint."""
    return _is_absent(f"{workdir}/checkpoints")


def _is_absent(path: str | Path) -> bool:
    """A bucket is slow to ask, and is left to whatever reads it."""
    return "://" not in str(path) and not Path(path).expanduser().exists()
