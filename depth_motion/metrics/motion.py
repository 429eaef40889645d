"""Errors of camera motion, object motion and intrinsics."""

import itertools

import numpy as np
from jaxtyping import Bool, Float

Field = Float[np.ndarray, "pixels 3"]


def trajectory_error(
    next_from_current: Float[np.ndarray, "steps 4 4"],
    world_from_camera: Float[np.ndarray, "steps+1 4 4"],
) -> float:
    """The RMS error of a snippet's camera positions in metres, after fitting one scale.

    Both paths start in the first camera's frame. Zhou et al. 2017 report this divided by the
    root of the snippet's length.
    """
    chain = itertools.accumulate(np.linalg.inv(next_from_current), np.matmul, initial=np.eye(4))
    predicted = np.array([pose[:3, 3] for pose in chain])
    true = (np.linalg.inv(world_from_camera[0]) @ world_from_camera)[:, :3, 3]
    scale = max(np.sum(predicted * true), 0) / max(np.sum(predicted**2), 1e-30)
    return float(np.sqrt(np.mean(np.sum((scale * predicted - true) ** 2, -1))))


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
