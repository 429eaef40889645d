"""Scoring a stereo matcher."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from depth_motion.data.prepared import Frames
from depth_motion.data.sources import Frame
from depth_motion.evaluation.protocols import Protocol
from depth_motion.evaluation.report import Pictures, Scored
from depth_motion.inference.predictor import Predictor
from depth_motion.io.disparity import Disparity
from depth_motion.io.pictures import colour_disparity
from depth_motion.metrics.disparity import disparity_errors
from depth_motion.threads import in_parallel


def score(predictor: Predictor, frames: Frames, protocol: Protocol) -> Iterator[Scored]:
    """Every pixel with truth counts, whether or not the matcher calls it valid."""
    pairs = (pair for pair in frames.by_shot() if np.isfinite(pair[1]["disparity"]).any())
    return in_parallel(lambda pair: _score(predictor, *pair), pairs, most=2)


def _score(predictor: Predictor, shot: str, frame: Frame) -> Scored:
    known = np.isfinite(frame["disparity"])
    result = predictor.disparity(frame["image"], frame["right"], check=False)
    parts = {"matcher": known}
    if "mask" in frame:  # KITTI 2015 scores its moving cars apart from the rest.
        parts |= {"background": known & ~frame["mask"], "foreground": known & frame["mask"]}
    pixels = {name: int(part.sum()) for name, part in parts.items()}
    scores = {
        name: disparity_errors(result["disparity"][part], frame["disparity"][part])
        | {"valid": 100 * float(result["valid"][part].mean())}
        for name, part in parts.items()
        if pixels[name]
    }
    return Scored(shot, scores, partial(_draw, frame, result["disparity"]), pixels)


def _draw(frame: Frame, predicted: Disparity) -> Pictures:
    highest = float(np.nanmax(frame["disparity"]))
    return {
        "left": frame["image"],
        "disparity": colour_disparity(predicted, highest),
        "true disparity": colour_disparity(frame["disparity"], highest),
        "error, up to 3 px": colour_disparity(np.abs(predicted - frame["disparity"]), 3),
    }
