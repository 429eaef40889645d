"""Scoring depth, beside a constant control."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from depth_motion.data.pipeline import Example
from depth_motion.data.prepared import Frames
from depth_motion.data.sources import Frame
from depth_motion.data.transforms import nearest, resize_image
from depth_motion.io import figures, pictures
from depth_motion.io.images import Map
from depth_motion.ops.resize import Size
from depth_motion.tasks.depth.metrics import boundary_f1, depth_errors, edge_scores, median_scale
from depth_motion.tasks.predictor import Predictor
from depth_motion.tasks.processing import resize_map
from depth_motion.tasks.protocol import MIN_DEPTH, Pictures, Protocol, Scored, Scores
from depth_motion.tasks.saved import Saved
from depth_motion.threads import in_parallel

_WORST_ERROR = 40.0  # Percent. It is fixed, so that all methods' figures compare.


class Sample(NamedTuple):
    """A frame that has to be predicted."""

    shot: str
    frame: Frame
    following: Frame | None = None  # In the same segment.


Predicted = tuple[Sample, Example]


def score(predictor: Predictor, frames: Frames, protocol: Protocol) -> Iterator[Scored]:
    """Each frame that has true depth. A supervised model is judged on its own scale."""
    samples = (Sample(shot, frame) for shot, frame in frames.by_shot() if "depth" in frame)
    predict, metric = partial(_predict, protocol, predictor), in_metres(predictor)
    for sample, result in in_batches(predict, samples, predictor.config.eval.batch_size):
        if own := scored(sample, result, protocol, metric, scaled=not metric):
            yield own


def scored(
    sample: Sample, result: Example, protocol: Protocol, metric: bool, scaled: bool = True
) -> Scored | None:
    """Nothing if no pixel counts. The last two arguments are those of `score_image`."""
    frame = as_compared(sample.frame, protocol)
    if not (scores := score_image(frame, result, protocol, metric, scaled)):
        return None
    valid = protocol.scored_pixels(frame["depth"])
    parts = {name: int(part[valid].sum()) for name, part in _parts(frame).items()}
    pixels = collections.defaultdict(partial(int, valid.sum()), parts)
    own = partial(draw, frame, result, metric), pixels, frame["name"]
    drawn = partial(_figures, frame, result, protocol, scaled)
    return Scored(sample.shot, scores, *own, drawn, result["depth"])


def in_metres(predictor: Predictor | Saved) -> bool:
    """Whether both the prediction and the truth are."""
    return predictor.units == "metres" and not predictor.config.data.get("relative")


def in_batches(
    predict: Callable[[list[Sample]], list[Example]], samples: Iterable[Sample], size: int
) -> Iterator[Predicted]:
    """The device works on the next batch while this one is scored."""
    batches = map(list, itertools.batched(samples, size, strict=False))
    for batch, results in in_parallel(lambda batch: (batch, predict(batch)), batches, most=2):
        yield from zip(batch, results, strict=True)


def _predict(protocol: Protocol, predictor: Predictor, batch: list[Sample]) -> list[Example]:
    crops = protocol.crop_is_input and predictor.config.data.get("crop")
    rows, columns = protocol.window(predictor.size) if crops else (slice(None), slice(None))
    examples = [{"image": sample.frame["image"][rows, columns]} for sample in batch]
    results = predictor.run(examples, predictor.config.eval.batch_size)
    if not crops:
        return results
    # Each goes back to its place in the frame, whose rest is not scored.
    (height, width), size = predictor.size, examples[0]["image"].shape[:2]
    pads = (rows.start, height - rows.stop), (columns.start, width - columns.stop)
    return [{"depth": np.pad(resize_depth(own["depth"], size), pads, "edge")} for own in results]


def resize_depth(depth: Map, size: Size) -> Map:
    """Resizes dense, positive depth through its inverse, in which planes are linear."""
    return 1 / resize_map(1 / depth, size)


def as_compared(frame: Frame, protocol: Protocol) -> Frame:
    """With its truth at the protocol's size."""
    size = protocol.size or frame["depth"].shape
    parts = {name: nearest(part, size) for name, part in frame.get("parts", {}).items()}
    return frame | {"depth": nearest(frame["depth"], size), "parts": parts}


def score_image(
    frame: Frame, result: Example, protocol: Protocol, metric: bool, scaled: bool = True
) -> Scores:
    """Empty if no pixel counts. `scaled` and `metric` ask for the rows with and without scaling.

    The frame's parts are scored as the leading row is, on the scale of the whole image.
    """
    valid = protocol.scored_pixels(frame["depth"])
    if not valid.any():
        return {}
    whole = resize_depth(result["depth"], valid.shape)
    true, predicted = frame["depth"][valid], whole[valid]
    scale = median_scale(predicted, true)
    rows = {"median_scaled": scale * predicted} if scaled else {}
    rows |= {"unscaled": predicted} if metric else {}
    rows["constant_control"] = np.full_like(true, np.median(true))
    rows = {name: depth.clip(MIN_DEPTH, protocol.cap) for name, depth in rows.items()}
    scores = {name: depth_errors(depth, true) for name, depth in rows.items()}
    if protocol.dense:
        depth = whole * (1 if metric else scale)
        # Relative truth is scaled to a maximum of 1, which then stands for the cap.
        cap = protocol.cap if protocol.cap and true.max() > 1 else float(true.max())
        scores["edges"] = edge_scores(depth.clip(MIN_DEPTH, cap), frame["depth"], valid, cap)
    if protocol.has_outlines:
        scores["outlines"] = {"boundary_f1": boundary_f1(whole, frame["depth"], valid)}
    for name, mask in _parts(frame).items():
        if (part := mask[valid]).any():
            scores[name] = depth_errors(next(iter(rows.values()))[part], true[part])
    return scores


def _parts(frame: Frame) -> dict[str, np.ndarray]:
    if "object_motion" not in frame:
        return frame.get("parts", {})
    moving = frame["object_motion"].any(-1)
    return {"static_pixels": ~moving, "moving_pixels": moving} | frame.get("parts", {})


def draw(frame: Frame, result: Example, metric: bool) -> Pictures:
    """A row of the picture. Predicted and true depth share their colours."""
    truth = frame["depth"]
    depth, known = resize_depth(result["depth"], truth.shape), truth > 0
    depth *= 1 if metric else median_scale(depth[known], truth[known])
    colour = partial(pictures.colour_depth, nearest=pictures.near_depth(truth))
    if known.mean() < 0.3:  # Lidar points are too small to see.
        truth = np.where(known, truth, cv2.dilate(truth, np.ones((5, 5), np.uint8)))
    return {"image": frame["image"], "depth": colour(depth), "true depth": colour(truth)}


def _figures(frame: Frame, result: Example, protocol: Protocol, scaled: bool) -> Pictures:
    """What the leading row scores. The colours follow the truth alone."""
    truth = frame["depth"]
    valid, depth = protocol.scored_pixels(truth), resize_depth(result["depth"], truth.shape)
    depth *= median_scale(depth[valid], truth[valid]) if scaled else 1
    error = abs(depth.clip(MIN_DEPTH, protocol.cap) / np.where(valid, truth, np.nan) - 1)
    image = resize_image(
        frame["original"]() if "original" in frame else frame["image"], truth.shape
    )
    key = float(f"{pictures.near_depth(truth):.2g}"), frame.get("unit", "m")
    return {
        "image": image,
        "depth": figures.depth(depth, *key),
        "true depth": figures.depth(truth, *key),
        "error": figures.error(100 * error, _WORST_ERROR, "%", image),
    }
