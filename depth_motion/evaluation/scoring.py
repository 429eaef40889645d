"""One image's scores: whichever its truth and the prediction allow."""

from collections.abc import Sequence

import numpy as np

from depth_motion.data.pipeline import Example
from depth_motion.data.sources import SNIPPET, Frame
from depth_motion.evaluation.protocols import MIN_DEPTH, Protocol
from depth_motion.evaluation.report import Scores
from depth_motion.inference.predictor import enlarge
from depth_motion.metrics.depth import depth_errors, median_scale
from depth_motion.metrics.edges import edge_scores
from depth_motion.metrics.motion import intrinsics_errors, object_motion_errors, trajectory_error


def score_image(frame: Frame, result: Example, protocol: Protocol, in_metres: bool) -> Scores:
    """Depth beside a constant control, and object motion. Empty if no pixel counts."""
    valid = protocol.scored_pixels(frame["depth"])
    if not valid.any():
        return {}
    result = enlarge(result, valid.shape)
    true, predicted = frame["depth"][valid], result["depth"][valid]
    scale = median_scale(predicted, true)
    rows = {"median_scaled": scale * predicted}
    if in_metres:
        rows["unscaled"] = predicted
    rows["constant_control"] = np.full_like(true, np.median(true))
    rows = {name: depth.clip(MIN_DEPTH, protocol.cap) for name, depth in rows.items()}
    scores = {name: depth_errors(depth, true) for name, depth in rows.items()}
    if protocol.dense:
        depth = result["depth"] * (1 if in_metres else scale)
        # Relative truth is scaled to a maximum of 1, which then stands for the cap.
        cap = protocol.cap if protocol.cap and true.max() > 1 else float(true.max())
        scores["edges"] = edge_scores(depth.clip(MIN_DEPTH, cap), frame["depth"], valid, cap)

    if "object_motion" in frame:
        true_motion = frame["object_motion"][valid]
        moving = true_motion.any(-1)
        for name, part in (("static_pixels", ~moving), ("moving_pixels", moving)):
            if part.any():
                scores[name] = depth_errors(rows["median_scaled"][part], true[part])
        if "object_motion" in result:
            field, speed = scale * result["object_motion"][valid], float(frame["travel"])
            scores["motion"] = object_motion_errors(field, true_motion, moving, speed)
    return scores


def score_camera(
    frames: Sequence[Frame], results: Sequence[Example], learned_intrinsics: bool
) -> dict[str, float]:
    """The errors of the trajectory from the first frame on, and of that frame's intrinsics."""
    scores = {}
    if len(frames) == SNIPPET and all("world_from_camera" in frame for frame in frames):
        steps = np.array([result["next_from_current"] for result in results[: SNIPPET - 1]], float)
        poses = np.array([frame["world_from_camera"] for frame in frames])
        scores["trajectory_error"] = trajectory_error(steps, poses)
    if learned_intrinsics and "intrinsics" in results[0]:
        scores |= intrinsics_errors(results[0]["intrinsics"], frames[0]["intrinsics"])
    return scores
