"""Settings that follow the machine: a recipe's `:cpu` and `:gpu` sizes, and its batch.

A config is built before JAX may be asked for its devices. So these settings are computed when they
are read, from `config.size` and `config.num_devices`, until something is assigned to them.
"""

from collections.abc import Callable, Mapping
from typing import Any

from ml_collections import ConfigDict, FieldReference

from depth_motion.errors import one_of

SIZES = ("auto", "cpu", "gpu")


class Derived(FieldReference):
    """A setting that is `rule(*sources)` until it is assigned."""

    def __init__(self, rule: Callable[..., Any], *sources: FieldReference) -> None:
        super().__init__(rule(*sources))
        self.rule: Callable[..., Any] | None = rule
        self.sources = sources

    def get(self) -> Any:
        return self.rule(*self.sources) if self.rule else super().get()

    def set(self, value: Any, type_safe: bool = True) -> None:
        super().set(value, type_safe)
        self.rule = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)  # The base class would drop the rule from a copy.


def on_gpu(config: ConfigDict, changes: Mapping[str, Any]) -> None:
    """Gives dotted keys another value at the `:gpu` size."""
    size = config.get_ref("size")
    for key, gpu in changes.items():
        section, _, name = key.rpartition(".")
        cpu = config[key]
        derive(config[section], name, lambda s, a=cpu, b=gpu: b if s.get() == "gpu" else a, size)


def add_sizes(
    config: ConfigDict,
    size: str,
    batch_size: tuple[int, int],
    epochs: tuple[float, float],
    min_steps: tuple[int, int],
) -> None:
    """Makes a recipe cover its data and use its devices. Each pair is (cpu, gpu).

    The CPU's batch is rounded up to a multiple of the devices; the GPU's is for each device.
    """
    config.size = one_of(SIZES, size, "size")
    config.train.num_steps, config.train.epochs = 0, float(epochs[0])
    on_gpu(config, {"train.epochs": float(epochs[1])})

    def batch(size: FieldReference, devices: FieldReference) -> int:
        count = max(devices.get(), 1)
        return batch_size[1] * count if size.get() == "gpu" else -(-batch_size[0] // count) * count

    def floor(size: FieldReference, epochs: Derived) -> int:
        return min_steps[size.get() == "gpu"] if epochs.rule else 0  # A user's epochs are exact.

    own = config.get_ref("size")
    derive(config.train, "batch_size", batch, own, config.get_ref("num_devices"))
    derive(config.train, "min_steps", floor, own, config.train.get_ref("epochs"))


def steps_unless_epochs(config: ConfigDict, steps: int) -> None:
    """Gives a config a length in steps, which yields to `train.epochs` once that is assigned."""
    config.train.epochs = 0.0
    epochs = config.train.get_ref("epochs")
    derive(config.train, "num_steps", lambda epochs: 0 if epochs.get() else steps, epochs)


def derive(section: ConfigDict, name: str, rule: Callable[..., Any], *sources: Any) -> None:
    """Makes a setting follow others."""
    del section[name]  # Or the old reference would stay, around the new one.
    section[name] = Derived(rule, *sources)
