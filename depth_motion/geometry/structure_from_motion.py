"""The camera's path, its lens and a sparse cloud from one shot, with no model or calibration."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, UInt8
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_limits

from depth_motion.geometry import bundle_adjustment as bundle
from depth_motion.geometry import cameras, mapping
from depth_motion.geometry.bundle_adjustment import Lens, Prior, Scene
from depth_motion.geometry.optical_flow import Points
from depth_motion.geometry.tracks import Indices, Tracks, track
from depth_motion.geometry.two_view import FEWEST_MATCHES
from depth_motion.io.camera import Camera, Intrinsics
from depth_motion.io.images import Rgb
from depth_motion.io.reconstruction import Poses

Motion = Literal["travels", "turns", "stands", "unknown"]

_WORST_TRACK = 1.5  # Pixels of RMS error, at the size of tracking.
_WORST_MISS = 4.0  # And in any one frame.
_CLEARLY_BETTER = 0.65  # A ratio of errors, lower than free depths alone would bring about.
_MOST_LOST = 0.1  # Of the frames.
_LEAST_STILL = 0.3
_FOCAL_SPREAD = 0.05  # Within which the focal length counts as observed.
_LEAST_TURN = 2.0  # Pixels by which a camera that turns shifts the picture.
_LEAST_PARALLAX = np.radians(1.0)  # Of a point that is handed out.
_LENS_SPREADS = np.array([0.3, 0.1, 0.3])  # What is expected of the unknowns of a `Lens`.
_LASTING = 8  # Frames. For fewer, a track on something that moves can pass for still.
_BATCH = 16  # Frames between keyframes that are placed at once.


class Verdict(NamedTuple):
    """How far a reconstruction can be believed."""

    failure: str  # Why it cannot. Empty if it can.
    motion: Motion  # "unknown" if it failed. Only a camera that travels gives points.
    reprojection_error: float  # The mean of the tracks that were kept, in pixels. NaN if none.
    parallax: float  # Degrees: the median of those tracks, between their ends.
    still_share: float  # Of the observations of tracks, those that fit the scene.
    focal: Literal["given", "observed", "uncertain"]  # The less is observed, the nearer the prior.
    focal_spread: float  # The standard deviation that the clip and the prior leave, as a share.
    lost: tuple[int, ...]  # Frames whose pose is a guess. Scale and place may jump across them.


class Reconstruction(NamedTuple):
    """The world is the first frame's camera, and the points' median depth is 1."""

    world_from_camera: Poses
    camera: Camera  # With its size, and OpenCV's k1 as its only distortion.
    points: Float[np.ndarray, "points 3"]
    colours: UInt8[np.ndarray, "points 3"]
    errors: Float[np.ndarray, "points"]  # Of reprojection: the mean, in pixels.
    point_ids: list[Indices]  # Which points each frame sees,
    pixels: list[Points]  # and where, in the picture as it was given.
    # The least and the most inverse depth of what each frame sees stand still, however far.
    extents: Float[np.ndarray, "frames 2"]
    keyframes: Indices
    verdict: Verdict

    def depths(self, frame: int) -> Float[np.ndarray, "seen"]:
        """Of what a frame sees at its `pixels`."""
        pose = self.world_from_camera[frame]
        return (self.points[self.point_ids[frame]] - pose[:3, 3]) @ pose[:3, 2]


def reconstruct(frames: Iterable[Rgb], intrinsics: Intrinsics | None = None) -> Reconstruction:
    """Reads each frame once. Given `intrinsics` are a pinhole's, and are held."""
    # The matrices are small. On a busy machine, BLAS's waiting threads made this ten times slower.
    with threadpool_limits(1, "blas"):
        return from_tracks(track(frames), intrinsics)


def from_tracks(tracks: Tracks, intrinsics: Intrinsics | None = None) -> Reconstruction:
    """The keyframes are adjusted together, and the other frames are placed among their points."""
    is_free, size = intrinsics is None, tracks.input_size
    start = np.array(cameras.guess_intrinsics(size) if intrinsics is None else intrinsics, float)
    lens = Lens(cameras.resize_intrinsics(start, size, tracks.size))
    prior = Prior(lens, _LENS_SPREADS * (is_free, is_free, True))
    scene, is_still, spread = _adjust_keyframes(tracks.at_keyframes(), prior)
    still = tracks.only(is_still)
    scene = _place_the_rest(scene, still)
    start[:2] *= scene.lens.intrinsics[0] / lens.intrinsics[0]
    camera = Camera(tuple(start.tolist()), size, (float(scene.lens.k1),) if is_free else ())
    verdict = _judge(scene, tracks, still, spread if is_free else None)
    return _assemble(scene, still, camera, verdict)


def _adjust_keyframes(
    keys: Tracks, prior: Prior
) -> tuple[Scene, Bool[np.ndarray, "tracks"], float]:
    """Also which tracks stand still, and the spread of the focal length."""
    if len(keys.ids) == 1:
        scene = mapping.place_keyframes(keys, prior, True)
        return scene, np.zeros(len(scene.points), bool), float(prior.spreads[0])
    scene, errors = _fit(keys, prior, is_wary=True)
    free = np.arange(1, len(keys.ids))
    if scene.only_turns[free].mean() > 0.1:
        other, others = _fit(keys, prior, is_wary=False)
        if _travel_explains_more(keys, errors, others):
            scene, errors = other, others
    is_still = errors < _WORST_TRACK
    blocks = mapping.blocks(scene, keys.only(is_still), free)
    scene, spread = bundle.adjust(scene, blocks, free, 10, prior)
    return scene, is_still, spread


def _fit(keys: Tracks, prior: Prior, is_wary: bool) -> tuple[Scene, Float[np.ndarray, "tracks"]]:
    """To all tracks, and their errors."""
    scene, free = mapping.place_keyframes(keys, prior, is_wary), np.arange(1, len(keys.ids))
    blocks, errors = mapping.blocks(scene, keys, free), np.full(len(scene.points), np.inf)
    scene = bundle.adjust(scene, blocks, free, 10, prior)[0]
    for block in blocks:
        errors[block.ids] = bundle.track_errors(scene, block)
    return scene, errors


def _travel_explains_more(keys: Tracks, turning: np.ndarray, travelling: np.ndarray) -> bool:
    """From the errors of tracks.

    Passing a scene sideways looks like a pan with a long lens, but fits more closely as travel. A
    dashboard looks like the scene behind traffic, but is the smaller of the two.
    """
    first, last = keys.spans()
    fitted, fits = turning < _WORST_TRACK, travelling < _WORST_TRACK
    ratios = (travelling[fitted] / (turning[fitted] + 1e-3))[(last - first)[fitted] > 2]
    is_closer = np.sum(ratios < _CLEARLY_BETTER) > max(FEWEST_MATCHES, len(ratios) / 2)
    lengths = (last - first) * (last - first > 1)
    return is_closer or lengths @ (fits & ~fitted) > 1.25 * lengths @ fitted


def _place_the_rest(scene: Scene, tracks: Tracks) -> Scene:
    """From a scene of keyframes, one of all frames."""
    keyframes, frames = tracks.keyframes, np.arange(len(tracks.ids))
    before = np.searchsorted(keyframes, frames, "right") - 1
    after = np.searchsorted(keyframes, frames)
    scene = scene._replace(
        rotations=scene.rotations[before], centres=scene.centres[before],
        only_turns=scene.only_turns[after], anchors=keyframes[scene.anchors],
    )  # fmt: skip
    rest = np.setdiff1d(frames, keyframes)
    for start in range(0, len(rest), _BATCH):
        free = rest[start : start + _BATCH]
        ids = np.unique(np.concatenate([tracks.ids[i] for i in free]))
        block = tracks.block(free, ids)
        scene = bundle.adjust(scene, [block], free, 10, hold_points=True)[0]
    return scene


def _misses(scene: Scene, tracks: Tracks) -> list[Float[np.ndarray, "seen"]]:
    """Each frame's reprojection errors."""
    blocks = (tracks.block(np.array([frame]), ids) for frame, ids in enumerate(tracks.ids))
    return [np.hypot(*bundle.project(scene, block).errors[0]) for block in blocks]


def _judge(scene: Scene, tracks: Tracks, still: Tracks, spread: float | None) -> Verdict:
    misses, (first, last) = _misses(scene, still), tracks.spans()
    fitting = [ids[own < _WORST_MISS] for ids, own in zip(still.ids, misses, strict=True)]
    lost = [i for i, ids in enumerate(fitting) if i and (first[ids] < i).sum() < FEWEST_MATCHES]
    share = sum(map(len, fitting)) / max(1, (last - first + 1)[last > first].sum())
    failure = ""
    if len(misses) < 3:
        failure = "it takes three frames at least"
    elif len(lost) > _MOST_LOST * len(misses):
        failure = f"too little could be followed into {len(lost)} of {len(misses)} frames"
    elif share < _LEAST_STILL:
        failure = f"only {share:.0%} of what was followed fits one rigid scene"
    turn = Rotation.from_matrix(scene.rotations).magnitude().max() * scene.lens.intrinsics[0]
    motion: Motion = (
        "travels" if scene.centres.any() else "turns" if turn > _LEAST_TURN else "stands"
    )
    ids, errors = np.unique(np.concatenate(fitting)), np.concatenate(misses)
    is_observed = not failure and spread is not None and spread < _FOCAL_SPREAD
    error, parallax = np.nan, 0.0
    if len(ids):
        error = errors[errors < _WORST_MISS].mean() * tracks.input_size[1] / tracks.size[1]
        parallax = np.degrees(np.median(mapping.parallax(scene, ids, last[ids])))
    return Verdict(
        failure, "unknown" if failure else motion, float(error), float(parallax), float(share),
        "given" if spread is None else "observed" if is_observed else "uncertain", spread or 0.0,
        tuple(lost),
    )  # fmt: skip


def _assemble(scene: Scene, still: Tracks, camera: Camera, verdict: Verdict) -> Reconstruction:
    """In the input's pixels, with the points whose depth can be believed."""
    misses, (first, last) = _misses(scene, still), still.spans()
    ids, errors = np.concatenate(still.ids), np.concatenate(misses)
    is_kept = mapping.parallax(scene, np.arange(len(last)), last) > _LEAST_PARALLAX
    is_kept &= (last - first > 1) & (verdict.motion == "travels")
    is_kept[ids[errors > _WORST_MISS]] = False
    kept, cloud = np.flatnonzero(is_kept), still.only(is_kept)
    unit = np.median(1 / scene.points[kept, 2]) if len(kept) else 1.0
    poses = np.tile(np.eye(4), (len(misses), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = scene.rotations.mT, scene.centres / unit
    zoom = np.float32(np.divide(still.input_size, still.size)[::-1])
    return Reconstruction(
        poses, camera, mapping.positions(scene, kept) / unit, still.colours[kept],
        zoom[0] * np.bincount(ids, errors, len(last))[kept] / (last - first + 1)[kept],
        [np.searchsorted(kept, own) for own in cloud.ids],
        [(own + 0.5) * zoom - 0.5 for own in cloud.pixels], unit * _extents(scene, still),
        still.keyframes, verdict,
    )  # fmt: skip


def _extents(scene: Scene, still: Tracks) -> Float[np.ndarray, "frames 2"]:
    (first, last), extents = still.spans(), np.tile([0, np.inf], (len(still.ids), 1))
    for frame, ids in enumerate(still.only(last - first >= _LASTING).ids):
        if len(ids) >= 5 * FEWEST_MATCHES:
            nearness = bundle.project(scene, still.block(np.array([frame]), ids)).nearness[0, 0]
            extents[frame] = np.quantile(nearness * scene.points[ids, 2], (0.02, 0.99))
    return extents
