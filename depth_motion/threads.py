"""Work that releases the interpreter's lock: decoding, encoding, and waiting for a device."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

FEW = 4  # Threads for work that holds whole pictures and their results in memory.


def count(most: int = 16) -> int:
    """A thread for each core that this process was given, up to a limit."""
    # A scheduler that does not bind its tasks to cores only says how many they may use.
    allotted = int(os.environ.get("SLURM_CPUS_PER_TASK") or most)
    return min(os.process_cpu_count() or 1, allotted, most)


def in_parallel[A, B](
    function: Callable[[A], B], items: Iterable[A], most: int = 16
) -> Iterator[B]:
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
