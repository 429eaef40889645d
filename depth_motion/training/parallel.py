"""Data parallelism with `jax.pmap`, on one host or several. Only this module sees their axes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from absl import logging
from jaxtyping import Array, Float, Int

from depth_motion.errors import UserError
from depth_motion.methods.contract import BATCH_AXIS, Batch, Params
from depth_motion.ops.platforms import only_for

Sharded = Any  # A batch with a leading axis of devices. Only this module's functions open it.


def mean[T](tree: T) -> T:
    """Inside a step: the mean over devices."""
    return jax.lax.pmean(tree, BATCH_AXIS)


def example_numbers(batch: Batch) -> Int[Array, " b"]:
    """Inside a step: the place of each of this device's examples in the global batch."""
    count = len(jax.tree.leaves(batch)[0])
    return jax.lax.axis_index(BATCH_AXIS) * count + jnp.arange(count)


class Status(NamedTuple):
    """What the processes of a run have to agree on."""

    progress: float
    signal: int = 0  # That has asked for a stop.


def agreed(own: Status, earlier: Iterable[float], by_clock: bool) -> Status:
    """What every process acts on. Several know only what they shared in the step before the last.

    Progress that is not `by_clock` is the same everywhere already.
    """
    if jax.process_count() == 1:
        return own
    progress, signal = np.asarray(earlier).tolist()
    return Status(progress if by_clock else own.progress, int(signal))


class Devices:
    """As many of each host's devices as divide its share of the batch evenly."""

    def __init__(self, batch_size: int, accumulate: int = 1, among: Sequence[Any] = ()) -> None:
        """`among` stands in for this host's devices."""
        available, hosts = among or jax.local_devices(), jax.process_count()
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

    def replicate[T](self, tree: T) -> T:
        """Puts a copy on each of this host's devices, laid out as a step returns its state."""
        mesh = jax.sharding.Mesh(self._local, (BATCH_AXIS,))
        return jax.device_put(tree, jax.NamedSharding(mesh, jax.P()))

    def encoder(
        self, encode: Callable[[Params, Batch], Batch], frozen: Params
    ) -> Callable[[Batch], Sharded]:
        """A function that spreads this host's batch over its devices and encodes it there."""
        mapped = self.map_encoder(encode)
        # Given an empty tree and a batch of two arrays, pmap takes `in_axes` to be those arrays'.
        frozen = self.replicate(frozen or {"none": np.zeros(())})
        return lambda batch: mapped(frozen, self.split(batch))

    def map_encoder(self, encode: Callable[[Params, Batch], Batch]) -> Any:
        """Maps (frozen, batch) -> batch."""
        encode = only_for(self._all[0].platform, encode)
        return jax.pmap(encode, BATCH_AXIS, in_axes=(None, 0), devices=self._all)

    def split(self, batch: Batch) -> Sharded:
        """This host's batch, in a part for each of its devices."""
        return jax.tree.map(lambda x: x.reshape(len(self._local), -1, *x.shape[1:]), batch)

    def step[T](self, step: Callable[[T, Batch, Any], tuple[T, Any, Any]]) -> Any:
        """Maps (state, batch, progress) -> (state, scalars, snapshot), in the state's memory.

        The result takes `self.spread(status)` for the progress, and also returns the greatest of
        all processes' statuses. That travels inside the step, so no host waits for another.
        """

        def agreeing(state: T, batch: Batch, status: Float[Array, "2"]) -> tuple[Any, ...]:
            status = jax.lax.pmax(status, BATCH_AXIS)
            return *step(state, batch, status[0]), status

        return jax.pmap(
            only_for(self._all[0].platform, agreeing),
            BATCH_AXIS,
            in_axes=(None, 0, 0),
            out_axes=(None, None, 0, None),
            devices=self._all,
            donate_argnums=0,
        )

    def spread(self, status: Status) -> Sharded:
        """A copy for each of this host's devices."""
        return np.tile(np.float32(status), (len(self._local), 1))

    def describe(self) -> str:
        """For the user."""
        return f"{len(self._all)} x {self._all[0].device_kind}"


def first_snapshot[T](snapshots: T) -> T:
    """The first device's snapshot, on the host."""
    return jax.tree.map(lambda x: x[0], jax.device_get(snapshots))
