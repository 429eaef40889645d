"""Depth and 3D motion, learned from images. docs/python.md shows the API."""

import importlib
from typing import TYPE_CHECKING, Any

from depth_motion.errors import UserError

if TYPE_CHECKING:
    from depth_motion.data.readers.street import sample_street
    from depth_motion.evaluation.evaluator import evaluate
    from depth_motion.inference.conversion import to_3d
    from depth_motion.inference.loading import load
    from depth_motion.inference.odometry import point_cloud
    from depth_motion.settings import get_config
    from depth_motion.training.loop import train

__all__ = [
    "UserError",
    "evaluate",
    "get_config",
    "load",
    "point_cloud",
    "sample_street",
    "to_3d",
    "train",
]

# Imported on first use, so that `--help` and a mistyped flag do not wait for JAX.
_HOMES = {
    "evaluate": "evaluation.evaluator",
    "get_config": "settings",
    "load": "inference.loading",
    "point_cloud": "inference.odometry",
    "sample_street": "data.readers.street",
    "to_3d": "inference.conversion",
    "train": "training.loop",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
