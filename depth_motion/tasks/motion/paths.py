"""Errors of a camera's path. Poses are `world_from_camera`, and each path has its own world."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from depth_motion.data.sources import SNIPPET
from depth_motion.io.reconstruction import Poses

Positions = Float[np.ndarray, "n 3"]

_LENGTHS = np.arange(100, 900, 100)  # Metres, of the stretches over which KITTI takes drift.
DRIFT_STRIDE = 10  # Frames between their starts.


class Similarity(NamedTuple):
    """The map x -> scale rotation x + shift."""

    scale: float
    rotation: Float[np.ndarray, "3 3"]
    shift: Float[np.ndarray, "3"]

    def __call__(self, positions: Positions) -> Positions:
        return self.scale * positions @ self.rotation.T + self.shift


def fit_similarity(predicted: Positions, true: Positions, scales: bool = True) -> Similarity:
    """The least-squares one (Umeyama 1991). Without `scales`, a rigid motion."""
    own, other = predicted - predicted.mean(0), true - true.mean(0)
    u, values, vt = np.linalg.svd(other.T @ own)
    signs = np.array([1, 1, np.linalg.det(u @ vt)])  # No mirror image.
    rotation = (u * signs) @ vt
    scale = float(values @ signs / max(np.square(own).sum(), 1e-30)) if scales else 1.0
    return Similarity(scale, rotation, true.mean(0) - scale * rotation @ predicted.mean(0))


def from_first(poses: Poses) -> Poses:
    """In the first camera's axes."""
    return np.linalg.inv(poses[0]) @ poses


def snippet_error(predicted: Poses, true: Poses) -> float:
    """The RMS error of the positions in the first camera's axes, after fitting one scale.

    The scale is not negative, or driving backwards would be perfect.
    """
    own, other = (from_first(poses)[:, :3, 3] for poses in (predicted, true))
    scale = max(np.sum(own * other), 0) / max(np.sum(own**2), 1e-30)
    return float(np.sqrt(np.mean(np.sum((scale * own - other) ** 2, -1))))


def as_published(error: float) -> float:
    """The ATE of Zhou et al. 2017, whose code divides by the length outside the root."""
    return error / SNIPPET**0.5


def travelled(poses: Poses) -> Float[np.ndarray, " n"]:
    """The length of the path up to each frame."""
    steps = np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=-1)
    return np.cumulative_sum(steps, include_initial=True)


def drift(predicted: Poses, true: Poses, start: int) -> Float[np.ndarray, "stretches 2"]:
    """KITTI's errors of the stretches from that frame on: percent, and degrees in 100 m."""
    ends = np.searchsorted(travelled(true[start:]), _LENGTHS, side="right")
    ends = ends[start + ends < len(true)]
    own, other = (np.linalg.inv(poses[start]) @ poses[start + ends] for poses in (predicted, true))
    error = np.linalg.inv(own) @ other
    cosines = (np.trace(error[:, :3, :3], axis1=1, axis2=2) - 1) / 2
    sizes = np.linalg.norm(error[:, :3, 3], axis=-1), np.degrees(np.arccos(cosines.clip(-1, 1)))
    return 100 * np.column_stack(sizes) / _LENGTHS[: len(ends), None]
