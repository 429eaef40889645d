"""The Grain input pipeline. Batch k is a pure function of the seed and k."""

from collections.abc import Iterator
from typing import Any, Protocol

import jax
import numpy as np

from depth_motion.threads import count

Example = dict[str, np.ndarray]


class Examples(Protocol):
    """A method's training examples. An epoch is one pass over them.

    They are shuffled, unless they have an attribute `in_order` that is true. With a true
    `takes_position`, each is also told how many have been drawn before it.
    """

    def __len__(self) -> int: ...

    def __call__(self, index: int, rng: np.random.Generator) -> Example:
        """Builds and augments one example, drawing only from `rng`."""


def batches(
    examples: Examples,
    batch_size: int,
    seed: int,
    start: int = 0,
    threads: int | None = None,
    share: tuple[int, int] = (0, 1),
) -> Iterator[Example]:
    """Endless shuffled batches, from number `start` on, built ahead by background threads.

    With a `share` of (i, n), only the ith of n equal parts of each batch is read.
    """
    import grain

    epochs = 2**60 // len(examples)  # Without a count, the length of batches of one overflows.
    dataset = grain.MapDataset.range(len(examples)).seed(seed)
    dataset = dataset if getattr(examples, "in_order", False) else dataset.shuffle()
    (part, parts), dataset = share, dataset.repeat(epochs)
    if getattr(examples, "takes_position", False):
        build: Any = examples
        dataset = dataset.map_with_index(lambda position, index: (index, position))
        dataset = dataset.random_map(lambda drawn, rng: build(drawn[0], rng, drawn[1]))
    else:
        dataset = dataset.random_map(examples)
    dataset = dataset.batch(batch_size // parts)[start * parts + part :: parts]
    threads = count(most=8 * jax.local_device_count()) if threads is None else threads
    return iter(dataset.to_iter_dataset(grain.ReadOptions(threads, max(2 * threads, 16))))
