"""Progress: a bar on a terminal, and plain lines in a job's log."""

import functools
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import tqdm
import tqdm.auto
from absl import logging

_SECONDS_A_LINE = 15.0

# tqdm's own lock is a semaphore between processes, which SIGTERM would leave behind.
tqdm.tqdm.set_lock(threading.RLock())


class Every:
    """Is due once in each period of time."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._last = seconds, time.monotonic()

    def due(self) -> bool:
        """Whether a period has passed since this was last due."""
        if time.monotonic() - self._last < self._seconds:
            return False
        self._last = time.monotonic()
        return True


def bar(hidden: bool = False, **options: Any) -> tqdm.tqdm:
    """Its `disable` says whether there is no terminal or notebook to draw it on."""
    return tqdm.auto.tqdm(disable=hidden or None, **options)


def counted[T](
    items: Iterable[T], title: str, unit: str, done: int = 0, total: int | None = None
) -> Iterator[T]:
    """Passes the items on, and says how many have gone by, beside those `done` before."""
    lines, started = Every(_SECONDS_A_LINE), time.monotonic()
    with bar(desc=title, unit=f" {unit}", initial=done, total=total) as shown:
        for count, item in enumerate(items, start=1):
            yield item
            shown.update()
            if shown.disable and lines.due():
                rate = count / (time.monotonic() - started)
                print(f"{title}: {done + count:,} {unit}, {rate:.1f} a second", flush=True)


@functools.cache
def notice(message: str) -> None:
    """A warning that is given once, however often the same files are listed."""
    logging.warning("%s", message)


def some(names: Sequence[str], most: int = 12) -> str:
    """The first few, and how many others there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def duration(seconds: float) -> str:
    """Such as 40 s, 12 min or 3.5 h."""
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
