"""Tracking and bundle adjustment, on tracks and pictures whose cameras are known."""

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from benchmarks.drive import path_error
from depth_motion.data.readers import raycast
from depth_motion.errors import UserError
from depth_motion.geometry import bundle_adjustment as bundle
from depth_motion.geometry import tracks
from depth_motion.geometry.structure_from_motion import from_tracks, reconstruct
from tests.helpers import frames, stereo_pair

SIZE, FOCAL = (480, 640), 450.0  # The prior is 560.
MOVING = 255  # The colour of what moves.


def path(steps):
    """Rotation vectors of the world from the camera, and centres, from steps of both."""
    return np.hsplit(np.cumsum([np.zeros(6), *steps], 0), 2)


def walk(count):
    return [
        (0.02 * np.cos(n / 2), 0.03, 0.01, 0.12, 0.04 * np.sin(n / 3), 0.05) for n in range(count)
    ]


def pan(count, speed=0.05):
    return [(0.01 * np.cos(n / 3), speed, 0, 0, 0, 0) for n in range(count)]


def seen(points, turn, centre, k1, focal=FOCAL):
    """OpenCV's projection, and whether it is in the picture."""
    local = Rotation.from_rotvec(turn).inv().apply(points - centre)
    matrix = np.array([[focal, 0, 319.5], [0, focal, 239.5], [0, 0, 1]])
    pixels = cv2.projectPoints(local, np.zeros(3), np.zeros(3), matrix, np.array([k1, 0, 0, 0.0]))
    pixels = pixels[0][:, 0]
    return pixels, (local[:, 2] > 0.5) & (np.abs(pixels - matrix[:2, 2]) < matrix[:2, 2]).all(1)


def tracks_along(turns, centres, k1=0.0, followed=0.0, every=1, count=200, seed=0, readout=0.0):
    """Points 3 to 9 away, of which the middle share `followed` keeps pace with the camera."""
    rng, ids, pixels = np.random.default_rng(seed), [], []
    points, moves, live = np.zeros((0, 3)), np.zeros(0, bool), np.zeros(0, int)
    at_birth = np.zeros((0, 2))
    for frame, pose in enumerate(zip(turns, centres, strict=True)):
        if frame % every == 0:
            new = rng.uniform(-1, 1, (count - len(live), 2))
            is_middle = np.abs(new).max(1) ** 2 < followed
            local = np.c_[new * (0.7, 0.5), np.ones(len(new))] * rng.uniform(3, 9, (len(new), 1))
            live = np.r_[live, len(points) + np.arange(len(new))]
            points = np.r_[points, Rotation.from_rotvec(pose[0]).apply(local) + pose[1]]
            moves, at_birth = (
                np.r_[moves, is_middle],
                np.r_[at_birth, new * (315, 225) + (320, 240)],
            )
        own, is_inside = seen(points[live], *pose, k1)
        own = np.where(moves[live, None], at_birth[live] + 3 * np.sin([frame, frame / 2]), own)
        is_kept = (is_inside | moves[live]) & (rng.random(len(live)) > 0.05)
        live = live[is_kept]
        ids.append(live)
        pixels.append(np.float32(own[is_kept] + rng.normal(0, 0.2, (len(live), 2))))
    keyframes = np.union1d(np.arange(0, len(ids), every), [len(ids) - 1])
    others = keyframes, np.uint8(MOVING * np.c_[moves, moves, moves]), SIZE, SIZE
    sweeps = tracks.Tracks.of(ids, pixels, *others).sweeps
    return tracks.Tracks.of(
        ids, [p + readout * s for p, s in zip(pixels, sweeps, strict=True)], *others
    )


def degrees_off(found, turns):
    own = Rotation.from_matrix(found.world_from_camera[:, :3, :3])
    return np.degrees((own.inv() * Rotation.from_rotvec(turns)).magnitude()).max()


def share_off(found, centres):
    return path_error(found.world_from_camera[:, :3, 3], centres) / np.linalg.norm(centres.std(0))


def small_problem():
    rng, count = np.random.default_rng(0), 9
    scene = bundle.Scene(
        Rotation.from_rotvec(rng.normal(0, 0.1, (4, 3))).as_matrix(), rng.normal(0, 0.3, (4, 3)),
        np.zeros(4, bool), rng.uniform((-0.5, -0.5, 0.1), 0.5, (count, 3)), np.zeros(count, int),
        bundle.Lens(np.array([400.0, 420, 320, 240]), -0.1, 0.3),
    )  # fmt: skip
    pixels, sweeps = rng.normal(0, 5, (2, 3, 2, count))
    is_seen = rng.random((3, count)) > 0.2
    block = tracks.Block(
        np.arange(1, 4), np.arange(count), pixels, sweeps * is_seen[:, None], is_seen
    )
    return scene, block


def test_jacobians_match_finite_differences():
    scene, block = small_problem()
    projection = bundle.project(scene, block)
    by_point, by_camera = bundle.jacobians(scene, block, projection)
    for index, step in enumerate(1e-7 * np.eye(12)):
        point, turn, move, lens = np.split(step, 4)
        rotations, centres = scene.rotations.copy(), scene.centres.copy()
        rotations[1:] = Rotation.from_rotvec(turn).as_matrix() @ rotations[1:]
        centres[1:] += move
        moved = scene._replace(
            rotations=rotations, centres=centres, points=scene.points + point,
            lens=scene.lens.moved(lens),
        )  # fmt: skip
        slope = (bundle.project(moved, block).errors - projection.errors) / 1e-7
        expected = np.concatenate([by_point, by_camera], 1)[:, index]
        np.testing.assert_allclose(slope, expected, atol=1e-3)


@pytest.mark.parametrize("seed, k1, readout", [(0, 0.0, 0.0), (1, -0.15, 0.0), (2, 0.08, 0.6)])
def test_a_walk_gives_the_path_the_lens_and_points_that_reproject(seed, k1, readout):
    turns, centres = path(walk(20))
    found = from_tracks(tracks_along(turns, centres, k1, every=2, seed=seed, readout=readout))
    verdict, focal = found.verdict, found.camera.intrinsics[0]
    assert verdict[:2] == ("", "travels") and (verdict.focal, verdict.lost) == ("observed", ())
    assert verdict.reprojection_error < 0.35 and verdict.parallax > 2
    assert focal == pytest.approx(FOCAL, rel=0.015)
    assert found.camera.distortion == pytest.approx([k1], abs=0.015)
    assert share_off(found, centres) < 0.01 and degrees_off(found, turns) < 0.6
    for frame in (0, 7, 20):
        pose, points = found.world_from_camera[frame], found.points[found.point_ids[frame]]
        turn = Rotation.from_matrix(pose[:3, :3]).as_rotvec()
        with np.errstate(all="raise"):
            pixels = seen(points, turn, pose[:3, 3], *found.camera.distortion, focal)[0]
        assert len(points) > 80 and np.abs(pixels - found.pixels[frame]).mean() < 0.3 + 4 * readout
        near, far = np.quantile(found.depths(frame), (0.25, 0.75))
        assert 0.55 < near < 0.9 and 1.05 < far < 1.5


def test_given_intrinsics_are_held():
    turns, centres = path(walk(8))
    found = from_tracks(tracks_along(turns, centres), np.array([FOCAL, FOCAL, 319.5, 239.5]))
    assert found.camera.intrinsics == (FOCAL, FOCAL, 319.5, 239.5) and found.camera.is_pinhole
    assert found.verdict.focal == "given" and degrees_off(found, turns) < 0.1


def test_going_straight_leaves_the_focal_length_near_the_prior_and_says_so():
    turns, centres = path([(0, 0, 0, 0, 0, 0.2)] * 10)
    found = from_tracks(tracks_along(turns, centres))
    assert (found.verdict.motion, found.verdict.focal) == ("travels", "uncertain")
    assert found.camera.intrinsics[0] == pytest.approx(560, rel=0.05)
    assert share_off(found, centres) < 0.01


@pytest.mark.parametrize("steps, motion", [(walk(14), "travels"), (pan(14), "turns")])
def test_a_large_thing_that_the_camera_follows_is_left_out(steps, motion):
    turns, centres = path(steps)
    found = from_tracks(tracks_along(turns, centres, followed=0.25, count=300))
    assert found.verdict.motion == motion and 0.5 < found.verdict.still_share < 0.8
    assert degrees_off(found, turns) < 0.7
    if motion == "travels":
        assert share_off(found, centres) < 0.01 and np.mean(found.colours == MOVING) < 0.02


def test_a_dashboard_does_not_make_the_camera_stand():
    turns, centres = path([(0, 0, 0, 0, 0, 0.2)] * 8)
    road = tracks_along(turns, centres, count=130)
    ids = [np.r_[np.arange(70), 70 + own] for own in road.ids]
    still = np.float32(np.random.default_rng(0).uniform((0, 380), (639, 479), (70, 2)))
    pixels = [np.r_[still, own] for own in road.pixels]
    colours = np.r_[road.colours[:70], road.colours]
    found = from_tracks(tracks.Tracks.of(ids, pixels, road.keyframes, colours, SIZE, SIZE))
    assert found.verdict.motion == "travels" and share_off(found, centres) < 0.02


def test_a_pan_gives_rotations_and_the_lens_but_no_travel_and_no_points():
    turns, centres = path(pan(20))
    found = from_tracks(tracks_along(turns, centres, k1=-0.1, every=2))
    assert found.verdict[:2] == ("", "turns") and found.verdict.parallax == 0
    assert not found.world_from_camera[:, :3, 3].any() and not len(found.points)
    assert found.camera.intrinsics[0] == pytest.approx(FOCAL, rel=0.015)
    assert degrees_off(found, turns) < 0.7


def test_a_camera_that_stands_says_so():
    found = from_tracks(tracks_along(*path(np.zeros((8, 6))), followed=0.2, every=8))
    assert (found.verdict.motion, found.verdict.focal) == ("stands", "uncertain")


def test_scale_is_kept_through_a_stop_and_a_pan_that_leaves_every_point_behind():
    turns, centres = path(walk(8) + [np.zeros(6)] * 3 + pan(15, 0.1) + walk(8))
    own = from_tracks(tracks_along(turns, centres)).world_from_camera[:, :3, 3]
    before, during, after = (
        np.linalg.norm(own[a] - own[b]) for a, b in ((0, 8), (8, 26), (26, 34))
    )
    assert during < 0.05 * before and after == pytest.approx(before, rel=0.2)


def test_tracks_do_not_drift_under_a_zoom_a_roll_and_a_change_of_exposure():
    picture = stereo_pair(0, (120, 160), flat=True)[0]
    warps = [cv2.getRotationMatrix2D((70, 50), n, 1.02**n) for n in range(20)]
    found = tracks.track(
        np.uint8(cv2.warpAffine(picture, warp, (160, 120), flags=cv2.INTER_CUBIC) * (1 - n / 50))
        for n, warp in enumerate(warps)
    )
    ids = np.intersect1d(found.ids[0], found.ids[-1])
    first, last = found.block(np.array([0, 19]), ids).pixels
    misses = np.hypot(*(warps[-1][:, :2] @ first + warps[-1][:, 2:] - last))
    assert len(ids) > 50 and np.median(misses) < 0.1 and 2 < len(found.keyframes) < 20


def test_a_rendered_street_is_followed_and_a_blank_frame_is_named(monkeypatch):
    monkeypatch.setattr(tracks, "_MOST_PIXELS", 25_000)
    street, size = raycast.random_street(0), (112, 336)
    pictures = frames(11, size=size)
    found = reconstruct(iter([*pictures, 0 * pictures[0]]))
    assert found.verdict[:2] == ("", "travels") and found.verdict.lost == (11,)
    centres = np.array([street.world_from_camera(time)[:3, 3] for time in range(11)])
    assert share_off(found._replace(world_from_camera=found.world_from_camera[:11]), centres) < 0.03
    true = raycast.render_truth(street, 5, size)[0][*found.pixels[5].T[::-1].round().astype(int)]
    ratios = true / found.depths(5)
    assert len(ratios) > 50 and np.median(np.abs(ratios / np.median(ratios) - 1)) < 0.05


@pytest.mark.parametrize("kind", ["noise", "blank", "one", "two"])
def test_a_failure_does_not_look_like_a_reconstruction(kind):
    noise = np.random.default_rng(0).integers(0, 256, (5, 64, 96, 3), np.uint8)
    pair = stereo_pair(0)[:2]
    clips = {
        "noise": noise,
        "blank": 0 * noise,
        "one": pair[:1],
        "two": pair,
    }
    found = reconstruct(clips[kind])
    assert found.verdict.failure and found.verdict.motion == "unknown" and not len(found.points)
    assert found.verdict.focal == "uncertain" and np.isfinite(found.world_from_camera).all()
    assert len(found.world_from_camera) == len(clips[kind])


def test_no_frames_tiny_frames_and_frames_of_two_sizes_are_refused():
    with pytest.raises(UserError, match="no frames"):
        reconstruct([])
    assert reconstruct(np.zeros((3, 2, 90, 3), np.uint8)).verdict.failure
    with pytest.raises(UserError, match="Frame 1"):
        reconstruct(np.zeros((side, 64, 3), np.uint8) for side in (64, 60))
