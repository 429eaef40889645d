"""Which settings may differ from those that a workdir was trained with, and when."""

import enum
from collections.abc import Mapping

from depth_motion.settings import PATHS


class When(enum.Flag):
    NEVER = 0
    RESUMING = enum.auto()
    LOADING = enum.auto()  # To score or to predict.
    FINE_TUNING = enum.auto()
    ALWAYS = RESUMING | LOADING | FINE_TUNING


_SETTLED_BY_DATA = ("min_shift", "follow_aspect", "kitti_split", "resolution", "needs_parallax")
# By key or by section; the longest match counts. A method adds its own in `Model.may_change`.
_SHARED = {
    "": When.FINE_TUNING,
    "method": When.NEVER,
    "model": When.NEVER,
    "model.dtype": When.ALWAYS,
    "model.encoder.weights": ~When.LOADING,
    "model.encoder.frozen": When.FINE_TUNING,
    "model.encoder.pixels_per_token": When.FINE_TUNING,
    "eval": When.ALWAYS,
    "data": ~When.RESUMING,
    **dict.fromkeys((*PATHS, *(f"data.{key}" for key in _SETTLED_BY_DATA)), When.ALWAYS),
    **dict.fromkeys(("train", "size", "num_devices", "init_from"), ~When.LOADING),
    **dict.fromkeys(
        ("data.height", "data.width", "data.crop", "train.optimiser"), When.FINE_TUNING
    ),
}


def may_change(key: str, when: When, own: Mapping[str, When]) -> bool:
    """Whether a dotted key may, given a method's `own` rules."""
    rules = _SHARED | dict(own)
    return when in rules[key] if key in rules else may_change(key.rpartition(".")[0], when, own)
