"""Scoring object motion, the trajectory and the intrinsics, beside depth."""

import collections
import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

import numpy as np
from jaxtyping import Bool, Float

from depth_motion.data.pipeline import Example
from depth_motion.data.prepared import Frames
from depth_motion.data.sources import SNIPPET, Frame
from depth_motion.data.transforms import guess_stored_intrinsics, resize_image
from depth_motion.geometry.cameras import resize_intrinsics
from depth_motion.io import pictures
from depth_motion.io.images import Rgb, as_rgb, to_grey
from depth_motion.tasks.depth import scoring as depth
from depth_motion.tasks.depth.metrics import depth_errors, median_scale
from depth_motion.tasks.depth.scoring import Predicted, Sample
from depth_motion.tasks.motion import paths
from depth_motion.tasks.motion.predictor import MotionPredictor
from depth_motion.tasks.processing import resize_map
from depth_motion.tasks.protocol import Pictures, Protocol, Scored

Field = Float[np.ndarray, "pixels 3"]
Motion = Callable[[], Example] | None  # A frame with no next one has none.


def score(predictor: MotionPredictor, frames: Frames, protocol: Protocol) -> Iterator[Scored]:
    """Each frame that has true depth. That is scored from one image, and motion from `motion`."""
    metric, size = depth.in_metres(predictor), predictor.config.eval.batch_size
    predictions = depth.in_batches(partial(_predict, predictor), _samples(frames), size)
    for snippet in _snippets(predictions):
        (_, frame, following), result = snippet[0]
        if not (scored := depth.scored(snippet[0][0], result, protocol, metric)):
            continue
        frame, scores = depth.as_compared(frame, protocol), scored.scores
        valid = protocol.scored_pixels(frame["depth"])
        # Scores, the picture and the figures share one prediction, made only if one needs it.
        motion = cache(partial(_motion, predictor, frame, following)) if following else None
        if "object_motion" in frame and motion:
            scores["motion"] = _score_objects(frame, motion(), valid)
        path = [frame, *(sample.following for sample, _ in snippet if sample.following)]
        results = [own for _, own in snippet]
        scores["camera"] = _score_camera(path, results, not predictor.takes_intrinsics)
        draw = partial(_draw, frame, motion, result, metric)
        yield scored._replace(draw=draw, figures=partial(_figures, motion, scored))


def _samples(frames: Frames) -> Iterator[Sample]:
    """The frames with true depth, and those whose motion a trajectory is made of."""
    for segment in frames.segments:
        own = frames.of_segment(segment)
        for frame, following in itertools.pairwise(itertools.chain(own, [None])):
            assert frame
            if "depth" in frame or (following and "world_from_camera" in frame):
                yield Sample(segment.shot, frame, following)


def _predict(predictor: MotionPredictor, batch: list[Sample]) -> list[Example]:
    """A segment's last frame has no motion, for want of a next one."""

    def example(frame: Frame, following: Frame) -> Example:
        own = {"image": frame["image"], "next_image": following["image"]}
        own["intrinsics"] = _camera(predictor, frame)
        return own | (predictor.measured(own)._asdict() if predictor.takes_flow else {})

    examples = [example(frame, following or frame) for _, frame, following in batch]
    results = predictor.run(examples, predictor.config.eval.batch_size)
    return [
        result if sample.following else {"depth": result["depth"]}
        for sample, result in zip(batch, results, strict=True)
    ]


def _snippets(predictions: Iterator[Predicted]) -> Iterator[list[Predicted]]:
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


def _motion(predictor: MotionPredictor, frame: Frame, following: Frame) -> Example:
    """What a user gets for two frames, which storing may have stretched."""
    size, camera = tuple(map(int, frame["source_size"])), None
    if predictor.takes_intrinsics:
        camera = resize_intrinsics(
            _camera(predictor, frame), frame["image"].shape[:2], size
        ).tolist()
    image, next_image = (resize_image(own["image"], size) for own in (frame, following))
    return predictor.motion(image, next_image, camera)


def _camera(predictor: MotionPredictor, frame: Frame) -> Float[np.ndarray, "4"]:
    known = predictor.takes_intrinsics and "intrinsics" in frame
    return frame["intrinsics"] if known else guess_stored_intrinsics(frame)


def _score_objects(frame: Frame, result: Example, valid: np.ndarray) -> dict[str, float]:
    predicted, true_depth = (
        depth.resize_depth(result["depth"], valid.shape)[valid],
        frame["depth"][valid],
    )
    scale, true = median_scale(predicted, true_depth), frame["object_motion"][valid]
    field, moving = scale * resize_map(result["object_motion"], valid.shape)[valid], true.any(-1)
    scores = object_motion_errors(field, true, moving, float(frame["travel"]))
    if moving.any():
        errors = depth_errors(scale * predicted[moving], true_depth[moving])
        scores["abs_rel_moving"] = errors["abs_rel"]
    return scores


def _score_camera(
    frames: Sequence[Frame], results: Sequence[Example], learned_intrinsics: bool
) -> dict[str, float]:
    """The errors of the trajectory from the first frame on, and of that frame's intrinsics."""
    scores = {}
    if len(frames) == SNIPPET and all("world_from_camera" in frame for frame in frames):
        steps = np.array([result["next_from_current"] for result in results[: SNIPPET - 1]], float)
        poses = np.array([frame["world_from_camera"] for frame in frames])
        scores["trajectory_error"] = trajectory_error(steps, poses)
        scores["ate_5_frames"] = paths.as_published(scores["trajectory_error"])
    if learned_intrinsics and "intrinsics" in results[0]:
        scores |= intrinsics_errors(results[0]["intrinsics"], frames[0]["intrinsics"])
    return scores


def _draw(frame: Frame, motion: Motion, single: Example, metric: bool) -> Pictures:
    """Depth's row of the picture, with each map followed by its object motion."""
    image = frame["image"]
    row, field = depth.draw(frame, single, metric), np.zeros(image.shape)
    if motion:
        field = motion()["object_motion"]
    row |= {"object motion": draw_motion(field, 0, image)}
    row["true depth"] = row.pop("true depth")
    if "object_motion" in frame:  # The two then share a scale.
        true, known = frame["object_motion"], frame["depth"] > 0
        predicted = depth.resize_depth(single["depth"], known.shape)[known]
        field, speed = (
            field * median_scale(predicted, frame["depth"][known]),
            pictures.full_speed(true),
        )
        row["object motion"] = draw_motion(field, speed, image)
        row["true object motion"] = draw_motion(true, speed, image)
    return row


def _figures(motion: Motion, of_depth: Scored) -> Pictures:
    drawn = (of_depth.figures or of_depth.draw)()
    if motion:
        field = motion()["object_motion"]
        drawn["object motion"] = draw_motion(field, 0, drawn["image"], in_full=True)
    return drawn


def draw_motion(field: pictures.Motion, speed: float, image: Rgb, in_full: bool = False) -> Rgb:
    """At the size at which its key will be read: the image's, or a tile's of the evaluation."""
    width = image.shape[1] if in_full else pictures.TILE_WIDTH
    size = max(width * image.shape[0] // image.shape[1], 1), width
    grey = as_rgb(to_grey(resize_image(image, field.shape[:2])))  # Or a red car would seem to move.
    coloured = pictures.colour_motion(field, speed, grey)
    return pictures.with_motion_key(resize_image(coloured, size))


def trajectory_error(
    next_from_current: Float[np.ndarray, "steps 4 4"],
    world_from_camera: Float[np.ndarray, "steps+1 4 4"],
) -> float:
    """`paths.snippet_error`, from the motions between the frames."""
    chain = itertools.accumulate(np.linalg.inv(next_from_current), np.matmul, initial=np.eye(4))
    return paths.snippet_error(np.array(list(chain)), world_from_camera)


def is_moving(
    field: Float[np.ndarray, "*pixels 3"], camera_speed: float
) -> Bool[np.ndarray, "*pixels"]:
    """Where a field is faster than a third of the camera."""
    return np.linalg.norm(field, axis=-1) > camera_speed / 3


def object_motion_errors(
    predicted: Field, true: Field, moving: Bool[np.ndarray, " pixels"], camera_speed: float
) -> dict[str, float]:
    """End-point errors in metres a frame, and the overlap of predicted and true moving pixels."""
    error = np.linalg.norm(predicted - true, axis=-1)
    detected = is_moving(predicted, camera_speed)
    scores = {}
    if moving.any():
        scores["motion_error_moving"] = float(error[moving].mean())
        scores["motion_iou"] = float((detected & moving).sum() / (detected | moving).sum())
    if not moving.all():
        scores["motion_error_static"] = float(error[~moving].mean())
    return scores


def intrinsics_errors(
    predicted: Float[np.ndarray, "4"], true: Float[np.ndarray, "4"]
) -> dict[str, float]:
    """Errors of the focal lengths and of the principal point, as shares of the focal length."""
    error = np.abs(predicted - true) / np.tile(true[:2], 2)
    return {"focal_error": float(error[:2].mean()), "centre_error": float(error[2:].mean())}
