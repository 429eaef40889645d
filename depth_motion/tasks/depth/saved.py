"""Scoring depth that any method has saved."""

from collections.abc import Iterator

import numpy as np

from depth_motion.data.prepared import Frames
from depth_motion.data.sources import Frame
from depth_motion.errors import UserError
from depth_motion.io.images import Map
from depth_motion.tasks.depth import scoring
from depth_motion.tasks.protocol import Protocol, Scored
from depth_motion.tasks.saved import Saved

_FARTHEST = 1e9  # Times the nearest depth. An inverse depth of zero, as in the sky, stands for it.


def _inverted(values: Map) -> Map:
    return 1 / np.maximum(values, values.max() / _FARTHEST)


FORMS = {"depth": lambda depth: depth, "inverse_depth": _inverted}


def score(saved: Saved, frames: Frames, protocol: Protocol) -> Iterator[Scored]:
    """Maps of any size, which cover the whole frame."""
    if saved.form not in FORMS:
        raise UserError(f"Say what {saved.path} holds: --form={' or --form='.join(FORMS)}.")

    def is_scored(frame: Frame) -> bool:
        truth = scoring.as_compared(frame, protocol)["depth"] if "depth" in frame else None
        return truth is not None and bool(protocol.scored_pixels(truth).any())

    read, metric = saved.reader(frames, is_scored), scoring.in_metres(saved)
    for shot, frame in frames.by_shot():
        if is_scored(frame):
            depth = (saved.metres or 1) * _as_depth(read(frame), saved, frame["name"])
            sample = scoring.Sample(shot, frame)
            if own := scoring.scored(sample, {"depth": depth}, protocol, metric, not metric):
                yield own


def _as_depth(values: np.ndarray, saved: Saved, name: str) -> Map:
    values, about = np.array(values, np.float32), f"The prediction for {name} in {saved.path}"
    if values.ndim != 2 or not values.size:
        raise UserError(f"{about} should be height x width, not {values.shape}.")
    if np.isfinite(values).all() and values.min() >= 0 and values.any():
        depth = FORMS[saved.form](values)
        if depth.all():
            return depth
    raise UserError(
        f"{about} runs from {values.min():g} to {values.max():g}. The protocols need a finite "
        "depth above zero at every pixel, so fill any holes."
    )
