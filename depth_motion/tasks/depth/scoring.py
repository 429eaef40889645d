"""Scoring depth, beside a constant control."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from depth_motion.data.pipeline import Example
from depth_motion.data.prepared import Frames
from depth_motion.data.sources import Frame
from depth_motion.data.transforms import nearest
from depth_motion.io import pictures
from depth_motion.io.images import Map
from depth_motion.ops.resize import Size
from depth_motion.tasks.depth.metrics import boundary_f1, depth_errors, edge_scores, median_scale
from depth_motion.tasks.predictor import Predictor
from depth_motion.tasks.processing import resize_map
from depth_motion.tasks.protocol import MIN_DEPTH, Pictures, Protocol, Scored, Scores
from depth_motion.threads import in_parallel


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
    for (shot, frame, _), result in in_batches(predict, samples, predictor.config.eval.batch_size):
        frame = as_compared(frame, protocol)
        if scores := score_image(frame, result, protocol, metric):
            if metric:
                del scores["median_scaled"]
            pixels = int(protocol.scored_pixels(frame["depth"]).sum())
            yield Scored(shot, scores, partial(draw, frame, result, metric), pixels)


def in_metres(predictor: Predictor) -> bool:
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
    return frame | {"depth": nearest(frame["depth"], protocol.size or frame["depth"].shape)}


def score_image(frame: Frame, result: Example, protocol: Protocol, metric: bool) -> Scores:
    """Empty if no pixel counts. `metric` adds the row that is not scaled."""
    valid = protocol.scored_pixels(frame["depth"])
    if not valid.any():
        return {}
    whole = resize_depth(result["depth"], valid.shape)
    true, predicted = frame["depth"][valid], whole[valid]
    scale = median_scale(predicted, true)
    rows = {"median_scaled": scale * predicted} | ({"unscaled": predicted} if metric else {})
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
    if "object_motion" in frame:
        moving = frame["object_motion"][valid].any(-1)
        for name, part in (("static_pixels", ~moving), ("moving_pixels", moving)):
            if part.any():
                scores[name] = depth_errors(rows["median_scaled"][part], true[part])
    return scores


def draw(frame: Frame, result: Example, metric: bool) -> Pictures:
    """A row of the picture. Predicted and true depth share their colours."""
    truth = frame["depth"]
    depth, known = resize_depth(result["depth"], truth.shape), truth > 0
    depth *= 1 if metric else median_scale(depth[known], truth[known])
    colour = partial(pictures.colour_depth, nearest=pictures.near_depth(truth))
    if known.mean() < 0.3:  # Lidar points are too small to see.
        truth = np.where(known, truth, cv2.dilate(truth, np.ones((5, 5), np.uint8)))
    return {"image": frame["image"], "depth": colour(depth), "true depth": colour(truth)}
