"""Scoring a stereo matcher."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from jaxtyping import Float

from depth_motion.data.prepared import Frames
from depth_motion.data.sources import Frame
from depth_motion.io import figures
from depth_motion.io.disparity import Disparity
from depth_motion.io.pictures import colour_disparity
from depth_motion.tasks.predictor import Predictor
from depth_motion.tasks.protocol import Pictures, Protocol, Scored
from depth_motion.threads import in_parallel

PROTOCOLS = {
    name: Protocol(truth, cap=None, pooled_on=("kitti2015",))
    for name, truth in (("stereo", "non_occluded"), ("stereo_all", "all_pixels"))
}
Disparities = Float[np.ndarray, " pixels"]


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
    parts |= {name: known & part for name, part in frame.get("parts", {}).items()}
    pixels = {name: int(part.sum()) for name, part in parts.items()}
    scores = {
        name: disparity_errors(result["disparity"][part], frame["disparity"][part])
        | {"valid": 100 * float(result["valid"][part].mean())}
        for name, part in parts.items()
        if pixels[name]
    }
    true, pixels["constant_control"] = frame["disparity"][known], pixels["matcher"]
    control = disparity_errors(np.full_like(true, np.median(true)), true)
    scores["constant_control"] = control | {"valid": 100.0}
    draw, in_full = (partial(own, frame, result["disparity"]) for own in (_draw, _figures))
    return Scored(shot, scores, draw, pixels, frame["name"], in_full)


def _draw(frame: Frame, predicted: Disparity) -> Pictures:
    highest = float(np.nanmax(frame["disparity"]))
    return {
        "left": frame["image"],
        "disparity": colour_disparity(predicted, highest),
        "true disparity": colour_disparity(frame["disparity"], highest),
        "error, up to 3 px": colour_disparity(np.abs(predicted - frame["disparity"]), 3),
    }


def _figures(frame: Frame, predicted: Disparity) -> Pictures:
    true = frame["disparity"]
    highest = 4 * float(np.ceil(np.nanmax(true) / 4)) or 4
    return {
        "left": frame["image"],
        "disparity": figures.disparity(predicted, highest),
        "true disparity": figures.disparity(true, highest),
        "error": figures.error(abs(predicted - true), 4, "px", frame["image"]),
    }


def disparity_errors(predicted: Disparities, true: Disparities) -> dict[str, float]:
    """Percentages of wrong pixels, among them any that is NaN, and the others' mean error."""
    error = np.nan_to_num(np.abs(predicted - true), nan=np.inf, posinf=np.inf)
    scores = {f"over_{limit}px": 100 * np.mean(error > limit) for limit in (1, 2, 3)}
    scores["d1"] = 100 * np.mean((error > 3) & (error > 0.05 * true))
    finite = np.isfinite(error)
    scores["mean_px"] = error[finite].sum() / max(finite.sum(), 1)
    return {name: float(score) for name, score in scores.items()}
