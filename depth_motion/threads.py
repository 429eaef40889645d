"""Work on the host that releases the interpreter's lock, such as decoding and encoding."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")


def in_parallel(function: Callable[[A], B], items: Iterable[A], workers: int = 0) -> Iterator[B]:
    """Maps in order, by default on every core, reading only a few items ahead."""
    workers = workers or min(os.cpu_count() or 1, 16)
    pending: collections.deque[Future[B]] = collections.deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
