"""The one exception that a user can cause."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import TypeVar

T = TypeVar("T")


class UserError(Exception):
    """A fault in the input or the settings. The commands print it without a traceback."""


@contextlib.contextmanager
def explaining(message: str) -> Iterator[None]:
    """Reports any failure of a library that has no narrower error. `{cause}` is filled in."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0][:200] or type(error).__name__
        raise UserError(message.replace("{cause}", cause)) from error


def choose(options: Mapping[str, T], name: str, setting: str) -> T:
    """Looks up the value of a config setting in a table."""
    if name not in options:
        raise UserError(f"config.{setting} is {name!r}; choose from {', '.join(options)}.")
    return options[name]
