"""The one exception that a user can cause."""

import contextlib
from collections.abc import Collection, Iterator, Mapping

NO_CHECKPOINT = (
    "{} holds no checkpoint. Pass the --workdir of a training run, a packed folder, or "
    "hf://USER/NAME for a model on the Hugging Face hub."
)


class UserError(Exception):
    """A fault in the input or the settings. The commands print it without a traceback."""


class Unreadable(UserError):
    """A file that is damaged, or not what it should be. Work on other files can go on."""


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


def one_of[K](options: Collection[K], value: K, setting: str) -> K:
    """The value of a config setting, if it is among the options."""
    if value not in options:
        listed = ", ".join(map(str, options))
        raise UserError(f"config.{setting} is {value!r}; choose from {listed}.")
    return value


def choose[T](options: Mapping[str, T], name: str, setting: str) -> T:
    """Looks up the value of a config setting in a table."""
    return options[one_of(options, name, setting)]
