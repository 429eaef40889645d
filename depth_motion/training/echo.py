"""Data echoing (Choi et al. 2019): using an encoded batch several times.

A frozen encoder costs more than the rest of a step. Every `echo` steps one freshly augmented
batch is encoded; the steps between draw from the last `pool` such batches. Memory is bounded,
augmentation stays fresh, and which batch a step gets depends only on the seed and the step.
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np


def batch_number(step: int, echo: int, pool: int, seed: int) -> int:
    """Which batch of the input stream a step trains on."""
    newest, repeat = divmod(step, echo)
    if repeat == 0:
        return newest
    return newest - int(np.random.default_rng([seed, step]).integers(min(pool, newest + 1)))


def echoed[T](
    stream_from: Callable[[int], Iterator[T]], first_step: int, echo: int, pool: int, seed: int
) -> Iterator[T]:
    """Yields each step's batch. A resumed run starts by encoding its pool again."""
    pool = pool if echo > 1 else 1
    first = max(first_step // echo - pool + 1, 0)
    stream = enumerate(stream_from(first), first)
    kept: dict[int, T] = {}
    for step in itertools.count(first_step):
        while step // echo not in kept:
            number, batch = next(stream)
            kept[number] = batch
            kept.pop(number - pool, None)
        yield kept[batch_number(step, echo, pool, seed)]
