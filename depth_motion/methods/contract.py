"""All that the trainer, the evaluator and the predictor know of a method."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Key, Scalar, UInt8

from depth_motion.compatibility import When
from depth_motion.data.pipeline import Example, Examples
from depth_motion.data.prepared import Frames
from depth_motion.io.images import Rgb

Params = dict[str, Any]
Batch = dict[str, Any]  # Arrays, or lists of them, whose first axis counts examples.

BATCH_AXIS = "devices"  # Inside `loss`, collectives over this name reach the whole batch.
STATISTICS = "batch_stats"  # The parameter group that is measured instead of trained.


class Loss(NamedTuple):
    """Each scalar is a mean over examples, so that averaging over devices is exact."""

    terms: dict[str, Scalar]  # Already weighted. Training minimises their sum.
    diagnostics: dict[str, Scalar]
    snapshot: dict[str, Array]  # What `draw` needs of one example.
    statistics: Params | None = None  # The next value of the group STATISTICS.
    forward: dict[str, Any] | None = None  # The forward pass, for a user's own terms.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Model:
    """What predicts. A baseline that has nothing to learn is no more than this."""

    predict: Callable[[Params, Batch], Batch]
    task: str = "motion"  # In `tasks.TASKS`. It says what `predict` takes and gives.
    units: Literal["metres", "relative", "pixels"] = "relative"
    takes_flow: bool = False  # Whether `predict` wants a `Measurement` with each pair of frames.
    traceable: bool = True  # Whether `predict` can be compiled. If not, it gets NumPy arrays.
    # Adds what `predict` would otherwise work out from the parameters in every call.
    precompute: Callable[[Params], Params] | None = None
    # Its own settings that may differ from those of a workdir.
    may_change: Mapping[str, When] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Method(Model):
    """A model that learns: pure functions, with a config's settings bound."""

    fields: tuple[str, ...]  # What it needs with each training frame, beside the image.
    examples: Callable[[Frames], Examples]
    blank_example: Example  # Has a real example's shapes, for benchmarks and tests.
    init: Callable[[Key[Array, ""], int], Params]  # From a key and the number of videos.
    # From parameters, a batch, a key for each example and the run's progress from 0 to 1.
    loss: Callable[[Params, Batch, Key[Array, " n"], Scalar], Loss]
    draw: Callable[[dict[str, np.ndarray]], dict[str, Rgb]]
    terms: tuple[str, ...] = ()  # Those that its loss weights by `config.loss.weights`.
    load_pretrained: Callable[[Params], Params] = lambda params: params
    # Sets what depends on the training data, before the first step.
    adapt: Callable[[Params, Frames], Params] = lambda params, frames: params
    constrain: Callable[[Params], Params] = lambda params: params  # Runs after every update.
    frozen: tuple[str, ...] = ()  # Top-level parameter groups that do not train.
    per_video: tuple[str, ...] = ()  # Groups that mean nothing for other videos.
    # Adds to a batch what depends only on frozen groups. A batch used twice is encoded once.
    encode: Callable[[Params, Batch], Batch] = lambda params, batch: batch
    # A run has collapsed when the running mean of one of these diagnostics is under its floor.
    floors: Mapping[str, float] = dataclasses.field(default_factory=dict)


def collapse(health: Mapping[str, float], floors: Mapping[str, float]) -> str | None:
    """A description of the collapse, if a diagnostic is under its floor."""
    for name, floor in floors.items():
        if health[name] < floor:
            return (
                f"Training has collapsed: {name} is {health[name]:.3g}, under {floor}. Try another "
                "seed or a lower learning rate; for video, check that the camera moves."
            )
    return None


def batch_of_one(example: Mapping[str, Any]) -> Batch:
    """Adds the axis that counts examples."""
    return {key: jnp.asarray(value)[None] for key, value in example.items()}


def to_float(pixels: UInt8[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Colours in 0-1. They travel to the device as bytes."""
    return pixels.astype(jnp.float32) / 255
