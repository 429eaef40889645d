"""Data parallelism with `jax.pmap`, on one host or several. Only this module sees their axes."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from absl import logging
from jax.experimental import multihost_utils
from jaxtyping import Array, Int

from depth_motion.errors import UserError
from depth_motion.methods.contract import BATCH_AXIS, Batch, Params

T = TypeVar("T")
Sharded = Any  # A batch with a leading axis of devices. Only this module's functions open it.


def mean(tree: T) -> T:
    """Inside a step: the mean over devices."""
    return jax.lax.pmean(tree, BATCH_AXIS)


def example_numbers(batch: Batch) -> Int[Array, " b"]:
    """Inside a step: the place of each of this device's examples in the global batch."""
    count = len(jax.tree.leaves(batch)[0])
    return jax.lax.axis_index(BATCH_AXIS) * count + jnp.arange(count)


def agree(progress: float, stop: bool) -> tuple[float, bool]:
    """The first process's progress, and whether any process has been told to stop."""
    if jax.process_count() == 1:
        return progress, stop
    gathered = multihost_utils.process_allgather(np.array([progress, stop], np.float32))
    return float(gathered[0, 0]), bool(gathered[:, 1].any())


class Devices:
    """As many of each host's devices as divide its share of the batch evenly."""

    def __init__(self, batch_size: int, accumulate: int = 1) -> None:
        available, hosts = jax.local_devices(), jax.process_count()
        share, rest = divmod(batch_size, hosts * accumulate)
        if rest:
            raise UserError(
                f"config.train.batch_size, {batch_size}, must be a multiple of the number of "
                f"processes, {hosts}, times config.train.accumulate, {accumulate}."
            )
        count = max(n for n in range(1, len(available) + 1) if share % n == 0)
        if count < len(available):
            logging.warning(
                "A batch of %d keeps only %d of %d devices busy. Raise config.train.batch_size.",
                batch_size, count, len(available),
            )  # fmt: skip
        self._local = available[:count]
        every_host = (jax.local_devices(host) for host in range(hosts))
        self._all = [d for own in every_host for d in own[:count]] if hosts > 1 else self._local

    def replicate(self, tree: T) -> T:
        """Puts a copy on each of this host's devices, laid out as a step returns its state."""
        mesh = jax.sharding.Mesh(self._local, (BATCH_AXIS,))
        return jax.device_put(tree, jax.NamedSharding(mesh, jax.P()))

    def encoder(
        self, encode: Callable[[Params, Batch], Batch], frozen: Params
    ) -> Callable[[Batch], Sharded]:
        """A function that spreads this host's batch over its devices and encodes it there."""
        mapped = jax.pmap(encode, BATCH_AXIS, in_axes=(None, 0), devices=self._all)
        # Given an empty tree and a batch of two arrays, pmap takes `in_axes` to be those arrays'.
        frozen, count = self.replicate(frozen or {"none": np.zeros(())}), len(self._local)
        return lambda batch: mapped(
            frozen, jax.tree.map(lambda x: x.reshape(count, -1, *x.shape[1:]), batch)
        )

    def step(self, step: Callable[[T, Batch, Any], tuple[T, Any, Any]]) -> Any:
        """Maps (state, batch, progress) -> (state, scalars, snapshot), in the state's memory."""
        return jax.pmap(
            step,
            BATCH_AXIS,
            in_axes=(None, 0, None),
            out_axes=(None, None, 0),
            devices=self._all,
            donate_argnums=0,
        )


def first_snapshot(snapshots: T) -> T:
    """The first device's snapshot, on the host."""
    return jax.tree.map(lambda x: x[0], jax.device_get(snapshots))
