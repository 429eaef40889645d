"""KITTI's odometry: its sequences as data, and the errors of whole paths."""

import itertools
import types

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import depth_motion
from depth_motion import UserError
from depth_motion.data import datasets
from depth_motion.data.readers import kitti_splits
from depth_motion.evaluation import evaluator
from depth_motion.io import reconstruction
from depth_motion.tasks.motion import paths
from depth_motion.tasks.motion.predictor import MotionPredictor
from tests import helpers
from tests.helpers import configure, predictor_of, save


def drive(count, seed=0, step=1.0, noise=0.0):
    """A winding path, in a world of its own."""
    rng, poses = np.random.default_rng(seed), [np.eye(4)]
    poses[0][:3] = np.column_stack([Rotation.random(rng=rng).as_matrix(), rng.normal(size=3)])
    for time in range(1, count):
        move, turn = np.eye(4), [0, 0.02 * np.sin(time / 30), 0] + noise * rng.normal(size=3) / 10
        move[:3, :3] = Rotation.from_rotvec(turn).as_matrix()
        move[:3, 3] = step * ([0, 0, 1.3] + noise * rng.normal(size=3))
        poses.append(poses[-1] @ move)
    return np.array(poses)


def write_sequence(root, number, true, count=6):
    folder = root / f"dataset/sequences/{number}"
    lenses = "P2: 100 0 96 5 0 100 32 0 0 0 1 0\r\nP3: 100 0 96 -45 0 100 32 0 0 0 1 0\r\n"
    save(folder / "calib.txt", lenses)
    for frame, image in enumerate(helpers.frames(count)):
        save(folder / f"image_2/{frame:06d}.png", image)
        save(folder / f"image_3/{frame:06d}.png", 255 - image)
    reconstruction.write_kitti(save(root / f"dataset/poses/{number}.txt", ""), true)
    return {"data.root": root, "eval.protocol": "kitti_odometry"}


def slow_drift(predicted, true):
    errors, steps = (
        [],
        [np.linalg.norm(b[:3, 3] - a[:3, 3]) for a, b in itertools.pairwise(true)],
    )
    for first in range(0, len(true), 10):
        for length in range(100, 801, 100):
            last, distance = first, 0
            while distance <= length and last < len(steps):
                last, distance = last + 1, distance + steps[last]
            if distance > length:
                own, other = (np.linalg.inv(x[first]) @ x[last] for x in (predicted, true))
                angle = Rotation.from_matrix(own[:3, :3].T @ other[:3, :3]).magnitude()
                shift = np.linalg.norm(own[:3, 3] - other[:3, 3])
                errors.append([100 * shift / length, 100 * np.degrees(angle) / length])
    return np.mean(errors, 0)


def test_saved_paths_score_as_the_slow_definitions_do(tmp_path):
    true, predicted = drive(200), drive(200, seed=1, step=0.5, noise=0.02)
    data = write_sequence(tmp_path, "09", true, count=0)
    reconstruction.write_kitti(save(tmp_path / "theirs/09.txt", ""), predicted)
    result = depth_motion.evaluate(tmp_path, data, predictions=tmp_path / "theirs", metres=2)
    assert (result["images"], result["images_in_split"]) == (200, 2792)
    aligned, unscaled, control = result["scores"].values()
    predicted[:, :3, 3] *= 2
    assert [unscaled["t_err"], unscaled["r_err"]] == pytest.approx(
        slow_drift(predicted, true), 1e-4
    )
    errors = []
    for first in range(196):
        own, other = (
            (np.linalg.inv(x[first]) @ x[first:][:5])[:, :3, 3] for x in (predicted, true)
        )
        errors.append(np.linalg.lstsq(own.reshape(-1, 1), other.ravel())[1][0] ** 0.5 / 5)
    assert [aligned["ate_5_frames"], aligned["ate_std"]] == pytest.approx(
        [np.mean(errors), np.std(errors)], 1e-4
    )
    assert 0 < aligned["rmse"] < unscaled["rmse"] < control["rmse"] / 5
    assert {p.name for p in tmp_path.glob("eval/*/*")} == {"09.txt", "09.png"}

    for text, message in (
        ("1 0 0 0 0 1 0 0 0 0 1 0", "has 1 poses"),
        ("1 2 3", "12 numbers"),
        ("nan " * 12, "unknown"),
        ("2 " * 12, "no rotation"),
    ):
        save(tmp_path / "theirs/09.txt", text)
        with pytest.raises(UserError, match=message):
            depth_motion.evaluate(tmp_path, data, predictions=tmp_path / "theirs")


def test_the_fit_undoes_a_similarity_but_no_mirror():
    points = np.random.default_rng(0).normal(size=(9, 3))
    moved = 3 * Rotation.random(rng=1).apply(points) + 5
    assert paths.fit_similarity(points, moved)(points) == pytest.approx(moved)
    assert abs(paths.fit_similarity(points, -moved)(points) + moved).max() > 1
    assert np.isfinite(paths.fit_similarity(0 * points, moved)(0 * points)).all()


def test_a_model_is_scored_on_the_path_that_it_tracks_and_an_overlap_is_stated(
    tmp_path, monkeypatch, capsys
):
    data = write_sequence(tmp_path, "10", drive(9))

    def track(self, frames, camera, *_):
        assert camera.intrinsics == (100, 100, 96, 32)
        path = drive(9, seed=2, step=0.1)
        return (types.SimpleNamespace(world_from_camera=path[own.number]) for own in frames())

    monkeypatch.setattr(MotionPredictor, "track", track)
    videos = ["2011_09_30_drive_0034_sync/image_02"]
    model = predictor_of(configure("kitti", data), 1, "motion", "relative", {}, None, videos=videos)
    result = evaluator.evaluate_predictor(model, tmp_path)
    assert result["scores"]["aligned"] == pytest.approx(
        {"ate_5_frames": 0, "ate_std": 0, "rmse": 0}, abs=1e-6
    )
    assert result["scores"]["straight_control"]["ate_5_frames"] > 1e-4
    assert "this model trained on sequences/10" in capsys.readouterr().out
    (tmp_path / "dataset/sequences/10/image_2/000002.png").unlink()
    with pytest.raises(UserError, match="no gap"):
        evaluator.score_split(model)


def test_the_test_sequences_never_train_and_their_raw_drives_can_be_held_out(tmp_path):
    def trained(**changes):
        data = configure("kitti", {"data.root": tmp_path}).data.to_dict() | changes
        source, request = datasets.make_request(data, "train", ("travel",))
        return {shot.name: shot for shot in source.shots(request, None)}

    for number in ("04", "09", "11"):
        write_sequence(tmp_path, number, drive(2), count=2)
    shots = trained(name="kitti_odometry")
    assert list(shots) == ["sequences/04/image_2", "sequences/04/image_3"]
    frame = shots["sequences/04/image_3"].readers[1]()
    assert (frame["baseline"], frame["travel"]) == pytest.approx((-0.5, 1.3))
    raw = ["2011_09_30_drive_0016_sync", "2011_09_26_drive_0016_sync"]
    assert kitti_splits.overlap(shots, raw) == raw[:1]

    other = helpers.write_kitti(tmp_path, 33, count=1)
    other.rename(other.with_name(kitti_splits.ODOMETRY_DRIVES["09"]))
    helpers.write_kitti(tmp_path, 5, count=1)
    assert kitti_splits.overlap(trained(), ["sequences/09", "sequences/10"]) == ["sequences/09"]
    assert {name[17:21] for name in trained(held_out="odometry")} == {"0005"}
    assert {name[17:21] for name in trained(held_out="*0005*")} == {"0033"}
    with pytest.raises(UserError, match="names 'odometri'"):
        trained(held_out="odometri")
