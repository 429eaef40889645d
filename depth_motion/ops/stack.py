"""Running a stack of like layers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
from jax import lax
from jaxtyping import Array

from depth_motion.ops.platforms import by_platform

Layer = Callable[[Any, Array], Array]  # From one layer's parameters and its input.


def through_layers(layer: Layer, stacked: Any, x: Array, kept: Sequence[int]) -> list[Array]:
    """The outputs of the `kept` layers, counted from 1. Parameters have a leading axis of layers.

    A CPU compiles one layer in a loop, instead of all. A GPU wants them in one graph.
    """
    layer = jax.jit(layer)  # Traced once for both forms.
    cpu, plain = (partial(form, layer, kept=kept) for form in (in_a_loop, unrolled))
    return by_platform(stacked, x, cpu=cpu, default=plain)


def in_a_loop(layer: Layer, stacked: Any, x: Array, kept: Sequence[int]) -> list[Array]:
    """The CPU's form."""
    _, outputs = lax.scan(lambda x, params: (layer(params, x),) * 2, x, stacked)
    return [outputs[number - 1] for number in kept]


def unrolled(layer: Layer, stacked: Any, x: Array, kept: Sequence[int]) -> list[Array]:
    """The plain form."""
    leaves, structure = jax.tree.flatten(stacked)
    outputs = [x]
    for own in zip(*map(jax.numpy.unstack, leaves), strict=True):
        outputs.append(layer(jax.tree.unflatten(structure, own), outputs[-1]))
    return [outputs[number] for number in kept]
