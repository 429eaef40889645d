"""Scoring depth, and with it the motion of a model that predicts that too."""

import collections
import itertools
from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np

from depth_motion.data import transforms
from depth_motion.data.clips import guess_stored_intrinsics
from depth_motion.data.datasets import Frames
from depth_motion.data.pipeline import Example
from depth_motion.data.runs import Run
from depth_motion.data.sources import SNIPPET, Frame
from depth_motion.evaluation import scoring
from depth_motion.evaluation.protocols import Protocol
from depth_motion.evaluation.report import Pictures, Scored
from depth_motion.inference.predictor import Predictor, enlarge
from depth_motion.io import pictures
from depth_motion.metrics.depth import median_scale


def score(predictor: Predictor, frames: Frames, protocol: Protocol) -> Iterator[Scored]:
    """Each frame that has true depth."""
    config, has_motion = predictor.config, predictor.task == "motion"
    in_metres = predictor.units == "metres" and not config.data.get("relative")
    for run in frames.runs:
        predictions = (
            _with_motion(predictor, frames, run)
            if has_motion
            else _alone(predictor, frames, run, protocol)
        )
        for snippet, results in _snippets(predictions):
            frame, result = snippet[0], results[0]
            if protocol.size:
                frame = frame | {"depth": transforms.nearest(frame["depth"], protocol.size)}
            if not (scores := scoring.score_image(frame, result, protocol, in_metres)):
                continue
            if has_motion:
                learned = config.model.intrinsics != "given"
                scores["camera"] = scoring.score_camera(snippet, results, learned)
            elif in_metres:  # A supervised model is judged on its own scale.
                del scores["median_scaled"]
                scores = {"unscaled": scores.pop("unscaled")} | scores
            pixels = int(protocol.scored_pixels(frame["depth"]).sum())
            yield Scored(
                run.shot, scores, partial(draw, frame, result, has_motion, in_metres), pixels
            )


def _alone(
    predictor: Predictor, frames: Frames, run: Run, protocol: Protocol
) -> Iterator[tuple[Frame, Example]]:
    """Each scored frame with its depth."""
    crops = protocol.crop_is_input and predictor.config.data.get("crop")
    rows, columns = protocol.window(predictor.size) if crops else (slice(None), slice(None))
    batch_size = predictor.config.eval.batch_size
    scored = (f for i in range(run.length) if "depth" in (f := frames[run.start + i]))
    while chunk := list(itertools.islice(scored, batch_size)):
        examples = [{"image": frame["image"][rows, columns]} for frame in chunk]
        for frame, example, result in zip(
            chunk, examples, predictor.run(examples, batch_size), strict=True
        ):
            if crops:  # Back in its place in the frame, whose rest is not scored.
                depth = enlarge(result, example["image"].shape[:2])["depth"]
                height, width = predictor.size
                pads = (rows.start, height - rows.stop), (columns.start, width - columns.stop)
                result = {"depth": np.pad(depth, pads, mode="edge")}
            yield frame, result


def _with_motion(predictor: Predictor, frames: Frames, run: Run) -> Iterator[tuple[Frame, Example]]:
    """Each frame of a run with its prediction. The last has no motion, for want of a next frame."""
    batch_size, end = predictor.config.eval.batch_size, run.start + run.length
    given = predictor.config.model.intrinsics == "given"
    for start in range(run.start, end, batch_size):
        chunk = [frames[index] for index in range(start, min(start + batch_size + 1, end))]
        examples = []
        for frame, following in zip(chunk[:batch_size], [*chunk[1:], chunk[-1]], strict=False):
            known = given and "intrinsics" in frame
            camera = frame["intrinsics"] if known else guess_stored_intrinsics(frame)
            pair = {"image": frame["image"], "next_image": following["image"]}
            examples.append(pair | {"intrinsics": camera})
        if start == end - 1 and "depth" not in chunk[0]:
            yield chunk[0], {}  # Only its pose is needed.
            return
        results = predictor.run(examples, batch_size)
        if start + len(results) == end:
            results[-1] = {"depth": results[-1]["depth"]}
        yield from zip(chunk, results, strict=False)


def _snippets(
    predictions: Iterator[tuple[Frame, Example]],
) -> Iterator[tuple[list[Frame], list[Example]]]:
    """Each frame with true depth, and up to SNIPPET - 1 that follow it."""
    window = collections.deque(itertools.islice(predictions, SNIPPET))
    while window:
        if "depth" in window[0][0]:
            yield [frame for frame, _ in window], [result for _, result in window]
        window.popleft()
        window.extend(itertools.islice(predictions, 1))


def draw(frame: Frame, result: Example, has_motion: bool, in_metres: bool) -> Pictures:
    """A row of the picture. Predicted and true depth share their colours."""
    truth = frame["depth"]
    result, known = enlarge(result, truth.shape), truth > 0
    depth = result["depth"] * (
        1 if in_metres else median_scale(result["depth"][known], truth[known])
    )
    nearest = pictures.near_depth(truth)
    if known.mean() < 0.3:  # Lidar points are too small to see.
        truth = np.where(known, truth, cv2.dilate(truth, np.ones((5, 5), np.uint8)))
    row = {"image": frame["image"], "depth": pictures.colour_depth(depth, nearest)}
    if has_motion:
        field = result.get("object_motion", np.zeros((1, 1, 3)))
        speed = float(np.linalg.norm(result.get("next_from_current", np.eye(4))[:3, 3]))
        row["object motion"] = pictures.colour_motion(field, speed)
    row["true depth"] = pictures.colour_depth(truth, nearest)
    if has_motion and "object_motion" in frame:
        speed = float(frame["travel"])
        row["true object motion"] = pictures.colour_motion(frame["object_motion"], speed)
    return row
