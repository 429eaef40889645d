"""Scores of object motion, flow and masks, as ratios that can be pooled over images."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from depth_motion.data.pipeline import Example
from depth_motion.data.readers.kitti_boxes import moves
from depth_motion.io.images import Map
from depth_motion.tasks.depth.metrics import Depths, median_scale
from depth_motion.tasks.protocol import Scores, Weights

Velocities = Float[np.ndarray, "points 3"]
Mask = Bool[np.ndarray, "h w"]


class Ratio(NamedTuple):
    """Pooling sums the parts and the wholes."""

    part: float
    whole: float

    @property
    def value(self) -> float:
        return float(self.part / self.whole) if self.whole else 0.0


Ratios = dict[str, Ratio]


def as_scores(rows: dict[str, Ratios], share: float = 1) -> tuple[Scores, Weights]:
    """The values, and what each counts for."""
    scores = {row: {k: x.value for k, x in own.items()} for row, own in rows.items()}
    return scores, {row: {k: share * x.whole for k, x in own.items()} for row, own in rows.items()}


def depth_scale(predicted: Depths, true: Depths) -> float:
    """`median_scale`, for a frame that may have no truth at all."""
    return median_scale(predicted, true) if true.size else 1.0


def of_points(
    predicted: tuple[Depths, Velocities],
    true: tuple[Depths, Velocities],
    in_box: Bool[np.ndarray, " points"],
) -> Ratios:
    """From depths and velocities in metres. An empty field has a velocity error of 1."""
    (depth, velocity), (true_depth, true_velocity) = predicted, true
    marked, moving = moves(velocity), moves(true_velocity)
    error, speed = np.linalg.norm([velocity - true_velocity, true_velocity], axis=-1)[:, moving]
    relative = abs(depth - true_depth) / true_depth
    return {
        "iou": _mean(marked & moving, marked | moving),
        "recall": _mean(marked, moving),
        "velocity_error": Ratio(error.sum(), speed.sum()),
        "abs_rel": Ratio(relative.sum(), len(relative)),
        "abs_rel_moving": _mean(relative, moving),
        "false_on_things": _mean(marked, in_box & ~moving),
        "false_on_static": _mean(marked, ~moving),
    }


def flow_errors(result: Example, truth: Example) -> dict[str, Map]:
    """Maps of the flow's error, and of 100 at KITTI's outliers. NaN is where truth is unknown."""
    predicted = np.nan_to_num(result["optical_flow"], nan=np.inf)
    error, length = np.linalg.norm([predicted - truth["flow"], truth["flow"]], axis=-1)
    errors = {"epe": error, "fl": _outliers(error, length)}
    if "disparity" not in truth:
        return errors
    product, known = float(truth["focal_times_baseline"]), np.isfinite(truth["disparity"])
    depth = result["depth"]
    scale = depth_scale(depth[known], product / truth["disparity"][known])
    depths = depth, np.maximum(depth + result["scene_flow"][..., 2], 1e-6 * depth)
    for name, key, own in zip(("d1", "d2"), ("disparity", "next_disparity"), depths, strict=True):
        errors[name] = _outliers(abs(product / (scale * own) - truth[key]), truth[key])
    return errors | {"sf": np.max([errors[name] for name in ("d1", "d2", "fl")], 0)}


def of_flow(errors: dict[str, Map], part: Mask) -> Ratios:
    """Outliers are pooled, as the benchmark does. Papers give each image's EPE an equal say."""
    ratios = {name: _mean(own, part & ~np.isnan(own)) for name, own in errors.items()}
    return ratios | {"epe": Ratio(ratios["epe"].value, min(ratios["epe"].whole, 1))}


def of_mask(predicted: Mask, true: Mask) -> Ratios:
    """Each image has an equal say. Two empty masks agree, as in DAVIS's region similarity."""
    overlap = _mean(predicted & true, predicted | true)
    return {"iou": Ratio(overlap.value if overlap.whole else 1.0, 1)}


def _outliers(error: Map, true: Map) -> Map:
    is_right = (error <= 3) | (error <= 0.05 * true)
    return np.where(np.isnan(true), np.nan, 100.0 * ~is_right)


def _mean(values: np.ndarray, where: np.ndarray) -> Ratio:
    return Ratio(float(values[where].sum(dtype=float)), int(where.sum()))
