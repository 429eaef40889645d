"""Writes COLMAP's text model, which Gaussian-splatting and NeRF tools start from."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt8

from depth_motion.errors import UserError
from depth_motion.io import files
from depth_motion.io.reconstruction import Poses

_FIRST_CENTRE = 0.5  # Where COLMAP puts the centre of the first pixel. We put it at 0.
_UNKNOWN_ERROR = -1.0


class Observations(NamedTuple):
    """Where points were seen, in any order. Points and frames are counted from 0."""

    point: Int[np.ndarray, " seen"]
    frame: Int[np.ndarray, " seen"]
    pixel: Float[np.ndarray, "seen 2"]  # (x, y) in the undistorted frame.


def image_names(names: Sequence[str]) -> list[str]:
    """Distinct names that every reader takes whole: most cut a name at its first space.

    A name that is fine already stays as it is.
    """
    cleaned = [
        "".join(c if c.isprintable() and c != " " else "_" for c in name) or "_" for name in names
    ]
    reserved, given = set(names), dict[str, None]()
    for name, clean in zip(names, cleaned, strict=True):
        free, suffix, number = clean, PurePosixPath(clean).suffix, 1
        while free in given or (free != name and free in reserved):
            number += 1
            free = f"{clean.removesuffix(suffix)}_{number}{suffix}"
        given[free] = None
    return list(given)


def write_model(
    folder: Path,
    *,
    intrinsics: Float[np.ndarray, "4"],
    size: tuple[int, int],
    world_from_camera: Poses,
    names: Sequence[str],
    points: Float[np.ndarray, "points 3"],
    colours: UInt8[np.ndarray, "points 3"],
    errors: Float[np.ndarray, " points"],
    observations: Observations,
) -> list[str]:
    """Writes one pinhole camera of `size` (height, width). Returns `image_names(names)`.

    The frames must be saved under those names. `errors` are mean reprojection errors in pixels.
    A point that is not finite has no place in the format, and is left out with its observations.
    """
    _check(intrinsics, world_from_camera, names, len(points), observations)
    names, is_finite = image_names(names), np.isfinite(points).all(1)
    usable = is_finite[observations.point] & np.isfinite(observations.pixel).all(1)
    order = np.flatnonzero(usable)[np.argsort(observations.frame[usable], kind="stable")]
    seen = Observations._make(field[order] for field in observations)
    starts = np.searchsorted(seen.frame, np.arange(len(names) + 1))
    errors = np.where(np.isfinite(errors), errors, _UNKNOWN_ERROR)

    folder.mkdir(parents=True, exist_ok=True)
    _write(folder / "points3D.txt", _points(points, colours, errors, is_finite, seen, starts))
    _write(folder / "images.txt", _images(world_from_camera, names, seen, starts))
    _write(folder / "cameras.txt", _cameras(intrinsics, size))
    return names


def _check(
    intrinsics: np.ndarray, poses: Poses, names: Sequence[str], points: int, seen: Observations
) -> None:
    if not (np.isfinite(intrinsics).all() and np.isfinite(poses).all()):
        raise UserError("A COLMAP model needs finite intrinsics and a finite pose for every frame.")
    if len(names) != len(poses):
        raise UserError(f"A COLMAP model got {len(names)} names for {len(poses)} poses.")
    for what, indices, count in (("point", seen.point, points), ("frame", seen.frame, len(poses))):
        if len(outside := indices[(indices < 0) | (indices >= count)]):
            raise UserError(f"An observation is of {what} {outside[0]}, but there are {count}.")


def _write(path: Path, lines: Iterable[str]) -> None:
    with files.replacing(path) as partial, partial.open("w", encoding="utf-8", newline="\n") as out:
        out.writelines(f"{line}\n" for line in lines)


def _cameras(intrinsics: np.ndarray, size: tuple[int, int]) -> Iterator[str]:
    fx, fy, cx, cy = map(float, intrinsics)
    yield "# CAMERA_ID MODEL WIDTH HEIGHT fx fy cx cy"
    yield f"1 PINHOLE {size[1]} {size[0]} {fx} {fy} {cx + _FIRST_CENTRE} {cy + _FIRST_CENTRE}"


def _images(
    world_from_camera: Poses, names: Sequence[str], seen: Observations, starts: np.ndarray
) -> Iterator[str]:
    """`seen` is sorted by frame, and each frame's part of it begins at its entry of `starts`."""
    from scipy.spatial.transform import Rotation

    rotations = Rotation.from_matrix(np.float64(world_from_camera[:, :3, :3])).inv()
    translations = -rotations.apply(np.array(world_from_camera[:, :3, 3], np.float64))
    poses = np.hstack([rotations.as_quat(canonical=True, scalar_first=True), translations])
    yield "# IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME"
    yield "# and on the next line, for each observation: X Y POINT3D_ID"
    for frame, (start, end) in enumerate(itertools.pairwise(starts)):
        yield f"{frame + 1} {' '.join(map(str, poses[frame].tolist()))} 1 {names[frame]}"
        rows = np.column_stack([seen.pixel[start:end] + _FIRST_CENTRE, seen.point[start:end] + 1])
        yield _each("%.4f %.4f %d", rows)


def _points(
    points: np.ndarray,
    colours: np.ndarray,
    errors: np.ndarray,
    is_kept: np.ndarray,
    seen: Observations,
    starts: np.ndarray,
) -> Iterator[str]:
    place_in_frame = np.arange(len(seen.frame)) - starts[seen.frame]
    order = np.argsort(seen.point, kind="stable")
    tracks = np.column_stack([seen.frame + 1, place_in_frame])[order]
    bounds = np.searchsorted(seen.point[order], np.arange(len(points) + 1)).tolist()
    rows = np.column_stack([np.arange(len(points)) + 1, points, colours, errors])
    yield "# POINT3D_ID X Y Z R G B ERROR, and for each observation: IMAGE_ID POINT2D_IDX"
    for index in np.flatnonzero(is_kept).tolist():
        track = _each("%d %d", tracks[bounds[index] : bounds[index + 1]])
        yield f"{_each('%d %r %r %r %d %d %d %.6g', rows[index : index + 1])} {track}".rstrip()


def _each(pattern: str, rows: np.ndarray) -> str:
    """All rows on one line. One call formats them, since there may be millions."""
    return " ".join([pattern] * len(rows)) % tuple(rows.ravel().tolist())
