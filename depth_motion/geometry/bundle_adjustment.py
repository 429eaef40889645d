"""Robust bundle adjustment of poses, inverse-depth points and the lens.

This is Levenberg-Marquardt on the host, in float64. The points are eliminated (Triggs et al. 2000),
and fitted anew after each step of the cameras. Tracks are short beside a clip, so what remains is
banded, with a border for the lens, and time and memory are linear in the frames.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg
from jaxtyping import Bool, Float
from scipy.spatial.transform import Rotation

from depth_motion.geometry.tracks import Block, Indices

LENS = 3  # The number of `Lens.unknowns`.
NOISE = 0.5  # Pixels of error, beyond which a track's say falls off.
# Errors last along a track and are shared by its neighbours, so they say far less than their count.
_REDUNDANCY = 25.0
_TIE = 1e12  # Holds a camera that only turns to the centre before it.
_SLACK = 200.0  # Keeps the scale of travel after a pan, which no point joins to the rest.
_BEHIND = 1e3  # Pixels of error for a point behind a camera.


class Lens(NamedTuple):
    """A ray (x, y, 1) is seen at (x, y) (1 + k1 (x² + y²)) (fx, fy) + (cx, cy)."""

    intrinsics: Float[np.ndarray, "4"]
    k1: float = 0.0
    readout: float = 0.0  # The share of a frame's time in which a rolling shutter reads its rows.

    @property
    def unknowns(self) -> Float[np.ndarray, "lens"]:
        return np.array([np.log(self.intrinsics[0]), self.k1, self.readout])

    def moved(self, step: Float[np.ndarray, "lens"]) -> "Lens":
        intrinsics = self.intrinsics * np.exp([step[0], step[0], 0, 0])
        return Lens(intrinsics, self.k1 + step[1], self.readout + step[2])


class Prior(NamedTuple):
    """What is expected of the lens."""

    lens: Lens
    spreads: Float[np.ndarray, "lens"]  # Of its unknowns. Those with none are held.


class Scene(NamedTuple):
    """A point is (x, y, 1) / inverse depth in its anchor, a frame, so it may be at infinity."""

    rotations: Float[np.ndarray, "frames 3 3"]  # camera_from_world.
    centres: Float[np.ndarray, "frames 3"]
    only_turns: Bool[np.ndarray, "frames"]  # Since the frame before.
    points: Float[np.ndarray, "tracks 3"]
    anchors: Indices
    lens: Lens


class Projection(NamedTuple):
    """A block's reprojection errors, and what their derivatives are made of."""

    errors: Float[np.ndarray, "frames 2 ids"]  # Zero where nothing is seen.
    rays: Float[np.ndarray, "frames 2 ids"]
    nearness: Float[np.ndarray, "frames 1 ids"]  # The anchor's depth over this frame's.
    baselines: Float[np.ndarray, "frames 3 ids"]  # To the anchor's centre, in the world's axes.


class _System(NamedTuple):
    """The normal equations of the cameras, once the points are eliminated."""

    band: Float[np.ndarray, "width unknowns"]  # Row i holds the i-th diagonal below the main one.
    border: Float[np.ndarray, "unknowns+lens lens+1"]  # The lens's columns, and the gradient.
    cost: float


def project(scene: Scene, block: Block) -> Projection:
    (x, y, inverse_depth), anchors = scene.points[block.ids].T, scene.anchors[block.ids]
    axes = scene.rotations[anchors].T
    baselines = scene.centres[anchors].T - scene.centres[block.frames, :, None]
    directions = axes[:, 0] * x + axes[:, 1] * y + axes[:, 2]
    seen = scene.rotations[block.frames] @ (directions + inverse_depth * baselines)
    is_ahead = seen[:, 2:] > 0.1 * np.abs(seen[:, :2]).max(1, keepdims=True) + 1e-6
    nearness = (is_ahead & block.is_seen[:, None]) / np.where(is_ahead, seen[:, 2:], 1)
    rays, (focal, centre) = seen[:, :2] * nearness, scene.lens.intrinsics.reshape(2, 2, 1)
    pixels = focal * rays * (1 + scene.lens.k1 * _squared(rays)[:, None]) + centre
    pixels += scene.lens.readout * block.sweeps
    errors = np.where(is_ahead, pixels - block.pixels, _BEHIND) * block.is_seen[:, None]
    return Projection(errors, rays, nearness, baselines)


def track_errors(scene: Scene, block: Block) -> Float[np.ndarray, "ids"]:
    """The root mean square, in pixels."""
    return np.sqrt(_squared(project(scene, block).errors).sum(0) / block.is_seen.sum(0).clip(1))


def jacobians(
    scene: Scene, block: Block, projection: Projection, of_cameras: bool = True
) -> tuple[Float[np.ndarray, "frames 3 2 ids"], Float[np.ndarray, "frames 6+lens 2 ids"]]:
    """Of the errors by each point, and by each frame's turn, its centre and the lens.

    A point stays where it is in the world if its anchor moves. Eliminating it undoes that choice.
    """
    _, rays, nearness, baselines = projection
    focal, k1, radius = scene.lens.intrinsics[:2, None], scene.lens.k1, _squared(rays)[:, None]
    # By the point in the camera's axes, times its depth there.
    local = np.empty((len(rays), 3, *rays.shape[1:]))
    local[:, :2] = 2 * k1 * rays[:, :, None] * (focal * rays)[:, None]
    for axis in range(2):
        local[:, axis, axis] += focal[axis] * (nearness > 0)[:, 0] * (1 + k1 * radius[:, 0])
    local[:, 2] = -focal * rays * (1 + 3 * k1 * radius)
    scaled = (local * nearness[:, None]).reshape(len(rays), 3, -1)
    world = (scene.rotations[block.frames].mT @ scaled).reshape(local.shape)
    by_point = np.empty_like(local)
    axes = np.ascontiguousarray(scene.rotations[scene.anchors[block.ids], :2].transpose(1, 2, 0))
    np.einsum("fakt,pat->fpkt", world, axes, out=by_point[:, :2])
    np.einsum("fakt,fat->fkt", world, baselines, out=by_point[:, 2])
    if not of_cameras:
        return by_point, by_point[:, :0]
    (x, y), (a, b, c) = rays.swapaxes(0, 1)[:, :, None], local.swapaxes(0, 1)
    turn = y * c - b, a - x * c, x * b - y * a
    move = (-scene.points[block.ids, 2] * world).swapaxes(0, 1)
    lens = focal * rays * (1 + k1 * radius), focal * rays * radius, block.sweeps
    return by_point, np.stack([*turn, *move, *lens], 1)


def fit_points(scene: Scene, blocks: Sequence[Block]) -> None:
    """One Gauss-Newton step of each point that gains by it, in place."""
    for block in blocks:
        projection, points = project(scene, block), scene.points[block.ids]
        weights, costs = _weights(block, projection.errors)
        by_point = jacobians(scene, block, projection, False)[0] * weights[:, None, None]
        factor, gradient = _eliminate(scene, block, by_point, projection.errors * weights[:, None])
        moved = points - np.einsum("qpt,qt->tp", factor, gradient)
        scene.points[block.ids] = moved.clip((-10, -10, 0), (10, 10, np.inf))
        is_worse = _weights(block, project(scene, block).errors)[1] > costs
        scene.points[block.ids[is_worse]] = points[is_worse]


def adjust(
    scene: Scene,
    blocks: Sequence[Block],
    free: Indices,
    iterations: int,
    prior: Prior | None = None,
    hold_points: bool = False,
) -> tuple[Scene, float]:
    """Moves the `free` frames and the blocks' points, and the lens if there is a `prior`.

    `scene.points` is used up. Also gives the spread of the logarithm of the focal length.
    """
    system, damping = _linearise(scene, blocks, free, prior, hold_points), 1e-8
    ties = _ties(scene, free, prior is not None)
    ids = np.concatenate([free[:0], *(own.ids for own in blocks)])
    for _ in range(iterations):
        step, lens_step, _ = _solve(system, ties, damping, prior)
        trial, points = _moved(scene, free, step, lens_step), scene.points[ids]
        if not hold_points:
            fit_points(trial, blocks)
        tried = _linearise(trial, blocks, free, prior, hold_points)
        if not tried.cost <= system.cost:
            scene.points[ids], damping = points, max(100 * damping, 1e-6)
            continue
        gain, scene, system, damping = system.cost - tried.cost, trial, tried, damping / 10
        if gain <= 1e-4 * system.cost:
            break
    return scene, _solve(system, ties, 0, prior)[2] if prior else 0.0


def _squared(vectors: Float[np.ndarray, "frames 2 ids"]) -> Float[np.ndarray, "frames ids"]:
    return vectors[:, 0] ** 2 + vectors[:, 1] ** 2


def _weights(block: Block, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The roots of the weights, and each track's cost: Cauchy's, of the soft L1 of its misses.

    So a thing that moves has no say even in the frames where it happens to fit.
    """
    counts, soft = block.is_seen.sum(0).clip(1), np.sqrt(1 + _squared(errors) / (2 * NOISE) ** 2)
    misfit = 8 * (soft - 1).sum(0) / counts
    return np.sqrt(block.is_seen / (soft * (1 + misfit))), NOISE**2 * counts * np.log1p(misfit)


def _eliminate(
    scene: Scene, block: Block, by_point: np.ndarray, errors: np.ndarray
) -> tuple[Float[np.ndarray, "3 3 ids"], Float[np.ndarray, "3 ids"]]:
    """The inverse of the Cholesky factor of each point's Hessian, and that times its gradient."""
    hessian = np.einsum("fpkt,fqkt->pqt", by_point, by_point)
    gradient = np.einsum("fpkt,fkt->pt", by_point, errors)
    inverse_depth = scene.points[block.ids, 2]
    # A depth without parallax stays as it is, and so does one that would go beyond infinity.
    is_held = (inverse_depth <= 0) & (
        gradient[2] > (hessian[2, :2] * gradient[:2]).sum(0) / (hessian[0, 0] + 1e-9)
    )
    hessian[2, 2] += 1e12 * is_held + 0.01 / (inverse_depth.mean() ** 2 + 1e-9)
    factor = np.eye(3)[..., None] * np.ones(len(block.ids))
    for i in range(3):
        root = np.sqrt(np.abs(hessian[i, i]) + 1e-6)
        factor[i] /= root
        column = hessian[i + 1 :, i, None] / root
        factor[i + 1 :] -= column * factor[i]
        hessian[i + 1 :, i + 1 :] -= column * column.swapaxes(0, 1)
    return factor, np.einsum("pqt,qt->pt", factor, gradient)


def _reduced(
    scene: Scene, block: Block, rows: Indices, hold_points: bool
) -> tuple[np.ndarray, float]:
    """A block's Hessian and cost, over its frames in `rows`, the lens, and lastly the gradient."""
    projection = project(scene, block)
    weights, costs = _weights(block, projection.errors)
    errors = projection.errors * weights[:, None]
    slopes = jacobians(scene, block, projection)
    by_point, by_camera = (own * weights[:, None, None] for own in slopes)
    both = np.concatenate([by_camera, errors[:, None]], 1)
    flat = both.reshape(*both.shape[:2], -1)
    squares, size = flat @ flat.mT, 6 * len(rows)
    hessian, places = np.zeros((size + LENS + 1,) * 2), np.arange(size).reshape(-1, 6)
    hessian[places[..., None], places[:, None]] = squares[rows, :6, :6]
    hessian[:size, size:] = squares[rows, :6, 6:].reshape(size, LENS + 1)
    hessian[size:, size:] = squares[:, 6:, 6:].sum(0)
    if not hold_points:
        factor = _eliminate(scene, block, by_point, errors)[0]
        whitened = np.einsum("pqt,fqkt->fpkt", factor, by_point)
        poses = np.einsum("fckt,fpkt->fcpt", both[rows, :6], whitened[rows])
        rest = np.einsum("fckt,fpkt->cpt", both[:, 6:], whitened)
        coupling = np.vstack([own.reshape(-1, 3 * len(block.ids)) for own in (poses, rest)])
        hessian -= coupling @ coupling.T
    return hessian, costs.sum()


def _linearise(
    scene: Scene, blocks: Sequence[Block], free: Indices, prior: Prior | None, hold_points: bool
) -> _System:
    size, cost = 6 * len(free), 0.0
    width = min(size, 6 * max([2, *(len(block.frames) for block in blocks)]))
    band, border = np.zeros((width, size)), np.zeros((size + LENS, LENS + 1))
    for block in blocks:
        _, rows, places = np.intersect1d(block.frames, free, True, return_indices=True)
        hessian, own = _reduced(scene, block, rows, hold_points)
        unknowns = (6 * places[:, None] + np.arange(6)).ravel()
        i, j = np.tril_indices(len(unknowns))
        band[unknowns[i] - unknowns[j], unknowns[j]] += hessian[i, j]
        border[np.r_[unknowns, size : size + LENS]] += hessian[:-1, -LENS - 1 :]
        cost += own
    if prior:
        off = scene.lens.unknowns - prior.lens.unknowns
        stiffness = _REDUNDANCY * np.square(NOISE / prior.spreads.clip(1e-9))
        border[size:] += np.c_[np.diag(stiffness), stiffness * off]
        cost += stiffness @ np.square(off)
    return _System(band, border, cost)


def _ties(scene: Scene, free: Indices, is_wide: bool) -> Float[np.ndarray, "7 unknowns"]:
    """The band of a spring from each centre to the one before it, which resists changes of step."""
    steps = np.square(scene.centres[free] - scene.centres[free - 1]).sum(1, keepdims=True)
    is_tied, band = scene.only_turns[free, None], np.zeros((7, len(free), 6))
    slack = _SLACK * (is_wide and is_tied.any()) / (steps + steps.mean() + 1e-6)
    stiffness = np.where(is_tied, _TIE, slack)
    between_free = stiffness[1:] * (np.diff(free) == 1)[:, None]
    band[0, :, 3:] = stiffness
    band[0, :-1, 3:] += between_free
    band[6, :-1, 3:] = -between_free
    return band.reshape(7, -1)


def _solve(
    system: _System, ties: np.ndarray, damping: float, prior: Prior | None
) -> tuple[np.ndarray, np.ndarray, float]:
    """The steps of the poses and of the lens, and the spread of the focal length."""
    band, (side, corner) = system.band.copy(), np.split(system.border, [-LENS])
    band[0] += (damping + 1e-10) * np.abs(band[0]) + 0.1
    band[:7] += ties[: len(band)]
    try:
        solved = scipy.linalg.solveh_banded(band, side, lower=True)
    except np.linalg.LinAlgError:  # Rounding can leave the scale, which is free, indefinite.
        return _solve(system, ties, max(100 * damping, 1e-8), prior)
    corner = corner - side[:, :LENS].T @ solved
    if not prior:
        return -solved[:, LENS], np.zeros(LENS), 0.0
    covariance = np.linalg.inv(corner[:, :LENS])
    lens_step = -covariance @ corner[:, LENS] * (prior.spreads > 0)
    lens_step /= max(1, np.abs(lens_step[0]) / 0.2)
    spread = NOISE * np.sqrt(_REDUNDANCY * covariance[0, 0])
    return -solved @ np.r_[lens_step, 1], lens_step, float(spread)


def _moved(scene: Scene, free: Indices, step: np.ndarray, lens_step: np.ndarray) -> Scene:
    rotations, centres = scene.rotations.copy(), scene.centres.copy()
    turns, moves = np.hsplit(step.reshape(-1, 6), 2)
    rotations[free] = Rotation.from_rotvec(turns).as_matrix() @ rotations[free]
    centres[free] += moves
    centres = centres[np.maximum.accumulate(np.arange(len(centres)) * ~scene.only_turns)]
    lens = scene.lens.moved(lens_step)
    # Each point keeps its pixel in its anchor, which leaves its own step little to do.
    zoom = np.exp([lens_step[0], lens_step[0], 0])
    points = scene.points / zoom if lens_step[0] else scene.points
    return scene._replace(rotations=rotations, centres=centres, points=points, lens=lens)
