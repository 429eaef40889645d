"""Data parallelism with `jax.pmap`. The device axis is seen only in this module."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from absl import logging
from jaxtyping import Array, Int

from depth_motion.methods.contract import Batch, Params

T = TypeVar("T")
Sharded = Any  # A batch with a leading axis of devices. Only this module's functions open it.

_AXIS = "devices"


def mean(tree: T) -> T:
    """Inside a step: the mean over devices."""
    return jax.lax.pmean(tree, _AXIS)


def example_numbers(batch: Batch) -> Int[Array, " b"]:
    """Inside a step: the place of each of this device's examples in the global batch."""
    count = len(jax.tree.leaves(batch)[0])
    return jax.lax.axis_index(_AXIS) * count + jnp.arange(count)


class Devices:
    """As many local devices as divide the batch evenly."""

    def __init__(self, batch_size: int) -> None:
        available = jax.local_devices()
        count = max(n for n in range(1, len(available) + 1) if batch_size % n == 0)
        if count < len(available):
            logging.warning(
                "A batch of %d keeps only %d of %d devices busy. Raise config.train.batch_size.",
                batch_size, count, len(available),
            )  # fmt: skip
        self._devices = available[:count]

    def replicate(self, tree: T) -> T:
        """Puts a copy on every device, laid out as a step returns its state."""
        mesh = jax.sharding.Mesh(self._devices, (_AXIS,))
        return jax.device_put(tree, jax.NamedSharding(mesh, jax.P()))

    def encoder(
        self, encode: Callable[[Params, Batch], Batch], frozen: Params
    ) -> Callable[[Batch], Sharded]:
        """A function that spreads a host batch over the devices and encodes it there."""
        mapped = jax.pmap(encode, _AXIS, in_axes=(None, 0), devices=self._devices)
        frozen, count = self.replicate(frozen), len(self._devices)
        return lambda batch: mapped(
            frozen, jax.tree.map(lambda x: x.reshape(count, -1, *x.shape[1:]), batch)
        )

    def step(self, step: Callable[[T, Batch, Any], tuple[T, Any, Any]]) -> Any:
        """Maps (state, batch, progress) -> (state, scalars, snapshot), in the state's memory."""
        return jax.pmap(
            step,
            _AXIS,
            in_axes=(None, 0, None),
            out_axes=(None, None, 0),
            devices=self._devices,
            donate_argnums=0,
        )


def first_snapshot(snapshots: T) -> T:
    """The first device's snapshot, on the host."""
    return jax.tree.map(lambda x: x[0], jax.device_get(snapshots))
