"""Work that releases the interpreter's lock: decoding, encoding, and waiting for a device."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")

FEW = 4  # Threads for work that holds whole pictures and their results in memory.


def count(most: int = 16) -> int:
    """A thread for each core, up to a limit."""
    return min(os.cpu_count() or 1, most)


def in_parallel(function: Callable[[A], B], items: Iterable[A], most: int = 16) -> Iterator[B]:
    """Maps in order, on up to `most` threads, reading only a few items ahead."""
    pending: collections.deque[Future[B]] = collections.deque()
    pool = ThreadPoolExecutor(count(most))
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * count(most):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
