"""What the default network and the paper's share."""

from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from ml_collections import ConfigDict

from depth_motion.data.stills import Stills, StillSpec, blank_still
from depth_motion.errors import UserError
from depth_motion.io import images, pictures
from depth_motion.methods.contract import Batch, Loss, to_float
from depth_motion.ops import safe
from depth_motion.rendering import selection

Shifts = Int[np.ndarray, " planes"]


def still_spec(data: ConfigDict, multiple: int) -> StillSpec:
    """The examples that the config asks for, whose sides the network needs to divide."""
    size = (data.height, data.width)
    if any(side % multiple for side in data.crop or size):
        raise UserError(f"The network's input {data.crop or size} must be multiples of {multiple}.")
    return StillSpec(size, "right", data.crop, flip=data.flip, colour_jitter=data.colour_jitter)


def shared_fields(spec: StillSpec) -> dict[str, Any]:
    """A Method's fields that follow from the data."""
    return {
        "task": "view",
        "units": "pixels",
        "fields": ("right",),
        "examples": partial(Stills, spec=spec),
        "blank_example": blank_still(spec),
        "draw": _draw,
    }


def shifts(model: ConfigDict) -> Shifts:
    """Each plane's disparity, in the network's pixels."""
    if len(model.shifts) != 2 or model.shifts[0] >= model.shifts[1]:
        raise UserError(f"config.model.shifts is {model.shifts}; give the least and the largest.")
    return np.arange(model.shifts[0], model.shifts[1] + 1)


def loss(batch: Batch, probabilities: selection.Planes, planes: Shifts) -> Loss:
    """The mean absolute error on 0-255."""
    left, true_right = to_float(batch["image"]), to_float(batch["right"])
    right = selection.select(left, probabilities, jnp.asarray(planes), np.abs(planes).max())
    disparity = selection.expected_disparity(probabilities, jnp.asarray(planes))
    views = {"image": left, "right": right, "true_right": true_right}
    return Loss(
        {"absolute_error": 255 * safe.absolute(right - true_right).mean()},
        {"mean_disparity": disparity.mean()},
        {"left": left[0], "right": right[0], "disparity": disparity[0] - planes[0]},
        forward=views | prediction(probabilities, planes, disparity),
    )


def prediction(
    probabilities: selection.Planes, planes: Shifts, disparity: Float[Array, "n h w"]
) -> Batch:
    """The planes lie in the right view, and `disparity` in the left."""
    each = jnp.broadcast_to(planes, probabilities.shape[:2])
    return {"probabilities": probabilities, "shifts": each, "disparity": disparity}


def _draw(arrays: dict[str, np.ndarray]) -> dict[str, images.Rgb]:
    """TensorBoard's panels."""
    views = {name: images.as_rgb(np.nan_to_num(arrays[name])) for name in ("left", "right")}
    disparity = arrays["disparity"]
    return views | {"disparity": pictures.colour_disparity(disparity, float(disparity.max()))}
