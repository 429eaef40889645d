"""An evaluation's table and picture."""

from typing import Any

import cv2
import numpy as np

from depth_motion.data.pipeline import Example
from depth_motion.data.sources import Frame
from depth_motion.inference.predictor import enlarge
from depth_motion.io import pictures
from depth_motion.io.images import Rgb

_MAX_SHOTS_LISTED = 8
_TILE_WIDTH = 384


def table(result: dict[str, Any]) -> str:
    """The protocol, one row for each kind of depth, and the other scores under them."""
    protocol = result["protocol"]
    rows = {name: row for name, row in result["scores"].items() if "abs_rel" in row}
    others = [row for name, row in result["scores"].items() if name not in rows]
    if 1 < len(result["by_shot"]) <= _MAX_SHOTS_LISTED:
        rows |= {shot: scores["median_scaled"] for shot, scores in result["by_shot"].items()}
    width = max(map(len, rows))
    lines = [
        f"{protocol['name']}, {protocol['split']} split, step {result['step']}: "
        f"{result['images']} of {result['images_in_split']} images",
        f"truth: {protocol['truth']}; crop: {protocol['crop']}; cap: {protocol['cap']:g} m; "
        f"scaling: {protocol['scaling']}",
        " " * width + "".join(f"{metric:>10}" for metric in rows["median_scaled"]),
    ]
    for name, row in rows.items():
        lines.append(f"{name:<{width}}" + "".join(f"{value:10.3f}" for value in row.values()))
    lines += [f"{name:<{width}}{value:10.3f}" for row in others for name, value in row.items()]
    return "\n".join(lines)


def picture_row(frame: Frame, result: Example) -> list[Rgb]:
    """The image, its depth and its object motion, then the same two from the truth."""
    result = enlarge(result, frame["image"].shape[:2])
    field = result.get("object_motion", np.zeros((1, 1, 3)))
    speed = float(np.linalg.norm(result.get("next_from_current", np.eye(4))[:3, 3]))
    truth = frame["depth"]
    if np.mean(truth > 0) < 0.3:  # Lidar points are too small to see.
        truth = np.where(truth > 0, truth, cv2.dilate(truth, np.ones((5, 5), np.uint8)))
    row = [frame["image"], pictures.colour_depth(result["depth"])]
    row += [pictures.colour_motion(field, speed), pictures.colour_depth(truth)]
    if "object_motion" in frame:
        row.append(pictures.colour_motion(frame["object_motion"], float(frame["travel"])))
    return row


def picture(rows: list[list[Rgb]]) -> Rgb:
    """The rows under their column titles."""
    height, width = rows[0][0].shape[:2]
    titles = ("image", "depth", "object motion", "true depth", "true object motion")
    return pictures.grid(rows, titles[: len(rows[0])], (_TILE_WIDTH * height // width, _TILE_WIDTH))
