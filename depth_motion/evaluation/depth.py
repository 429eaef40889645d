"""Scoring depth, and with it the motion of a model that predicts that too."""

import collections
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from depth_motion.data import transforms
from depth_motion.data.clips import guess_stored_intrinsics
from depth_motion.data.pipeline import Example
from depth_motion.data.prepared import Frames
from depth_motion.data.sources import SNIPPET, Frame
from depth_motion.evaluation import scoring
from depth_motion.evaluation.protocols import Protocol
from depth_motion.evaluation.report import Pictures, Scored
from depth_motion.inference.predictor import Predictor, enlarge
from depth_motion.io import pictures
from depth_motion.metrics.depth import median_scale
from depth_motion.threads import in_parallel


class _Moment(NamedTuple):
    """A frame that has to be predicted."""

    shot: str
    frame: Frame
    following: Frame | None  # In the same run.


_Predicted = tuple[_Moment, Example]


def score(predictor: Predictor, frames: Frames, protocol: Protocol) -> Iterator[Scored]:
    """Each frame that has true depth."""
    has_motion, batch_size = predictor.task == "motion", predictor.config.eval.batch_size
    predict = partial(_with_motion if has_motion else partial(_alone, protocol), predictor)
    predictions = _in_batches(predict, _moments(frames, has_motion), batch_size)
    return filter(None, map(partial(_score, predictor, protocol), _snippets(predictions)))


def _moments(frames: Frames, has_motion: bool) -> Iterator[_Moment]:
    """The frames with true depth, and those whose motion a trajectory is made of."""
    for run in frames.runs:
        own = (frames[run.start + offset] for offset in range(run.length))
        for frame, following in itertools.pairwise(itertools.chain(own, [None])):
            assert frame
            if "depth" in frame or (has_motion and following and "world_from_camera" in frame):
                yield _Moment(run.shot, frame, following)


def _in_batches(
    predict: Callable[[list[_Moment]], list[Example]], moments: Iterator[_Moment], size: int
) -> Iterator[_Predicted]:
    """The device works on the next batch while this one is scored."""
    batches = iter(lambda: list(itertools.islice(moments, size)), [])
    for batch, results in in_parallel(lambda batch: (batch, predict(batch)), batches, most=2):
        yield from zip(batch, results, strict=True)


def _alone(protocol: Protocol, predictor: Predictor, batch: list[_Moment]) -> list[Example]:
    crops = protocol.crop_is_input and predictor.config.data.get("crop")
    rows, columns = protocol.window(predictor.size) if crops else (slice(None), slice(None))
    examples = [{"image": moment.frame["image"][rows, columns]} for moment in batch]
    results = predictor.run(examples, predictor.config.eval.batch_size)
    if not crops:
        return results
    # Each goes back to its place in the frame, whose rest is not scored.
    (height, width), size = predictor.size, examples[0]["image"].shape[:2]
    pads = (rows.start, height - rows.stop), (columns.start, width - columns.stop)
    return [{"depth": np.pad(enlarge(own, size)["depth"], pads, mode="edge")} for own in results]


def _with_motion(predictor: Predictor, batch: list[_Moment]) -> list[Example]:
    """A run's last frame has no motion, for want of a next one."""

    def example(frame: Frame, following: Frame) -> Example:
        known = predictor.config.model.intrinsics == "given" and "intrinsics" in frame
        camera = frame["intrinsics"] if known else guess_stored_intrinsics(frame)
        return {"image": frame["image"], "next_image": following["image"], "intrinsics": camera}

    examples = [example(frame, following or frame) for _, frame, following in batch]
    results = predictor.run(examples, predictor.config.eval.batch_size)
    return [
        result if moment.following else {"depth": result["depth"]}
        for moment, result in zip(batch, results, strict=True)
    ]


def _snippets(predictions: Iterator[_Predicted]) -> Iterator[list[_Predicted]]:
    """Each frame with true depth, and as much of its trajectory as follows without a gap."""
    window = collections.deque(itertools.islice(predictions, SNIPPET - 1))
    while window:
        snippet = [window.popleft()]
        for later in window:
            if later[0].frame is snippet[-1][0].following:
                snippet.append(later)
        if "depth" in snippet[0][0].frame:
            yield snippet
        window.extend(itertools.islice(predictions, 1))


def _score(predictor: Predictor, protocol: Protocol, snippet: list[_Predicted]) -> Scored | None:
    config, has_motion = predictor.config, predictor.task == "motion"
    in_metres = predictor.units == "metres" and not config.data.get("relative")
    (shot, frame, _), result = snippet[0]
    if protocol.size:
        frame = frame | {"depth": transforms.nearest(frame["depth"], protocol.size)}
    if not (scores := scoring.score_image(frame, result, protocol, in_metres)):
        return None
    if has_motion:
        path = [frame, *(moment.following for moment, _ in snippet if moment.following)]
        learned = config.model.intrinsics != "given"
        scores["camera"] = scoring.score_camera(path, [own for _, own in snippet], learned)
    elif in_metres:  # A supervised model is judged on its own scale.
        del scores["median_scaled"]
        scores = {"unscaled": scores.pop("unscaled")} | scores
    pixels = int(protocol.scored_pixels(frame["depth"]).sum())
    return Scored(shot, scores, partial(draw, frame, result, has_motion, in_metres), pixels)


def draw(frame: Frame, result: Example, has_motion: bool, in_metres: bool) -> Pictures:
    """A row of the picture. Predicted and true depth share their colours."""
    truth = frame["depth"]
    result, known = enlarge(result, truth.shape), truth > 0
    scale = 1 if in_metres else median_scale(result["depth"][known], truth[known])
    depth = scale * result["depth"]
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
