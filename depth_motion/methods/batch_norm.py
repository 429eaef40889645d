"""Batch normalisation under the contract: its running statistics are a parameter group."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import flax.linen as nn
from jax.typing import DTypeLike

from depth_motion.methods.contract import BATCH_AXIS, STATISTICS, Params


def layer(dtype: DTypeLike, training: bool = False) -> Callable[..., nn.Module]:
    """In training it measures the whole batch, so the number of devices does not matter."""
    axis = BATCH_AXIS if training else None
    return partial(nn.BatchNorm, not training, momentum=0.9, dtype=dtype, axis_name=axis)


def pack(variables: Mapping[str, Any]) -> Params:
    """From Flax's collections."""
    return {**variables["params"], STATISTICS: variables[STATISTICS]}


def unpack(params: Params) -> dict[str, Any]:
    """To Flax's collections."""
    trained = {group: value for group, value in params.items() if group != STATISTICS}
    return {"params": trained, STATISTICS: params[STATISTICS]}


def train(network: nn.Module, params: Params, *inputs: Any) -> tuple[Any, Params]:
    """The network's output, and its next statistics."""
    output, changed = network.apply(unpack(params), *inputs, mutable=STATISTICS)
    return output, changed[STATISTICS]
