"""The one exception that a user can cause."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


class UserError(Exception):
    """A fault in the input or the settings. The commands print it without a traceback."""


def choose(options: Mapping[str, T], name: str, setting: str) -> T:
    """Looks up the value of a config setting in a table."""
    if name not in options:
        raise UserError(f"config.{setting} is {name!r}; choose from {', '.join(options)}.")
    return options[name]
