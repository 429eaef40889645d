import dataclasses
import json
import shutil

import numpy as np
import pytest

import depth_motion
from depth_motion import UserError
from depth_motion.data import datasets
from depth_motion.evaluation import evaluator
from depth_motion.tasks.depth import scoring
from depth_motion.tasks.depth.metrics import depth_errors
from depth_motion.tasks.depth.protocols import PROTOCOLS
from depth_motion.tasks.motion import scoring as motion
from depth_motion.tasks.motion.predictor import MotionPredictor
from tests import helpers
from tests.helpers import configure, save


def scored_points(config, name):
    frames = datasets.open_frames(config.data, "test", truth=PROTOCOLS[name].truth)
    depth = frames[0]["depth"]
    return {tuple(p): depth[tuple(p)] for p in np.argwhere(PROTOCOLS[name].scored_pixels(depth))}


def test_the_depth_metrics_by_hand():
    assert depth_errors(np.array([3.0, 4.0]), np.array([2.0, 4.0])) == pytest.approx(
        {"abs_rel": 0.25, "sq_rel": 0.25, "rmse": 0.5**0.5, "rmse_log": np.log(1.5) / 2**0.5}
        | {"log10": np.log10(1.5) / 2, "delta1": 0.5, "delta2": 1, "delta3": 1}
    )


def test_twice_the_truth_is_perfect_only_when_scaled_and_unknown_truth_is_ignored():
    truth = np.float32(np.random.default_rng(0).uniform(1, 30, (8, 8)))
    result = {"depth": 2 * truth}
    truth[0, :3] = 0, np.nan, 81
    scores = scoring.score_image({"depth": truth}, result, PROTOCOLS["street"], metric=True)
    assert scores["median_scaled"]["abs_rel"] == pytest.approx(0, abs=1e-6)
    assert scores["unscaled"]["abs_rel"] == pytest.approx(1)
    assert scoring.score_image({"depth": 0 * truth}, result, PROTOCOLS["street"], True) == {}


def test_each_kitti_protocol_on_one_point(tmp_path):
    drive = helpers.write_kitti(tmp_path, drive=13)
    save(tmp_path / "test_files_eigen.txt", f"2011_09_26/{drive.name}/image_02/data/0000000000.png")
    annotated = np.zeros(helpers.SIZE, np.uint16)
    annotated[42, 116] = annotated[25, 116] = 10 * 256  # The second is above Garg's crop.
    save(tmp_path / f"val/{drive.name}/proj_depth/groundtruth/image_02/0000000000.png", annotated)
    config = configure("kitti", {"data.root": tmp_path, "data.splits_dir": tmp_path})
    # The point is at (2, 1, 10) for the camera, so on row 42 and column 116; 11 m from the lidar.
    assert scored_points(config, "kitti_eigen") == {(41, 115): 11}
    assert scored_points(config, "kitti_annotated") == {(42, 116): 10, (25, 116): 10}


def test_missing_truth_is_named(tmp_path):
    helpers.write_kitti(tmp_path, count=2)
    with pytest.raises(UserError, match=r"No train frame in .* has annotated truth"):
        datasets.open_frames(
            configure("kitti", {"data.root": tmp_path}).data, "train", (), "annotated"
        )


def test_the_cityscapes_protocol(tmp_path):
    helpers.write_cityscapes(tmp_path, "test")
    points = scored_points(configure("cityscapes", {"data.root": tmp_path}), "cityscapes")
    assert set(points.values()) == {8}
    rows, columns = np.nonzero(PROTOCOLS["cityscapes"].scored_pixels(np.ones((768, 2048))))
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (256, 767, 192, 1855)


def test_trajectory_error_ignores_scale_but_not_direction():
    poses, steps = np.tile(np.eye(4), (3, 1, 1)), np.tile(np.eye(4), (2, 1, 1))
    poses[:, 2, 3] = 5, 6, 7
    steps[:, 2, 3] = -0.1
    assert motion.trajectory_error(steps, poses) == pytest.approx(0)
    steps[:, 2, 3] = 0.1
    assert motion.trajectory_error(steps, poses) == pytest.approx((5 / 3) ** 0.5)


def test_motion_and_intrinsics_errors_by_hand():
    true, predicted = np.outer([1, 1, 0, 0], [0, 0, 1]), np.outer([1, 0, 0.5, 0], [0, 0, 1])
    assert motion.object_motion_errors(predicted, true, true.any(-1), 1.0) == pytest.approx(
        {"motion_error_moving": 0.5, "motion_iou": 1 / 3, "motion_error_static": 0.25}
    )
    errors = motion.intrinsics_errors(np.array([110, 180, 55, 40]), np.array([100, 200, 50, 30]))
    assert errors == pytest.approx({"focal_error": 0.1, "centre_error": 0.05})


def test_seven_images_score_the_same_in_batches_of_1_and_4(workdir):
    one, four = (
        evaluator.score_split(depth_motion.load(workdir, {"eval.batch_size": size}))[0]
        for size in (1, 4)
    )
    assert one["images"] == 7
    for row, scores in one["scores"].items():
        assert four["scores"][row] == pytest.approx(scores, rel=1e-3, abs=1e-3), row


def test_a_model_that_knows_the_truth_scores_perfectly(workdir, monkeypatch):
    predictor = depth_motion.load(workdir, {"eval.batch_size": 1})
    frames = datasets.open_frames(predictor.config.data, "test", truth="exact")
    known = {frames[i]["image"].tobytes(): frames[i] for i in range(len(frames.records))}

    def oracle(params, batch):
        frame, following = (known[batch[key].tobytes()] for key in ("image", "next_image"))
        step = np.linalg.inv(following["world_from_camera"]) @ frame["world_from_camera"]
        depth = frame.get("depth", np.ones(predictor.size, np.float32)).clip(1e-3)
        return {"depth": depth[None], "next_from_current": step[None]}

    def true_motion(self, image, next_image, intrinsics):
        """In another unit than the network's depth, which motion's scores must not use."""
        frame = known[image.tobytes()]
        return {"depth": 2 * frame["depth"].clip(1e-3), "object_motion": 2 * frame["object_motion"]}

    monkeypatch.setattr(MotionPredictor, "motion", true_motion)
    scores = evaluator.score_split(dataclasses.replace(predictor, function=oracle))[0]["scores"]
    assert scores["median_scaled"]["abs_rel"] == pytest.approx(0, abs=1e-6)
    assert scores["camera"]["trajectory_error"] == pytest.approx(0, abs=1e-6)
    assert scores["motion"] == pytest.approx(
        {"motion_error_moving": 0, "motion_iou": 1, "motion_error_static": 0, "abs_rel_moving": 0},
        abs=1e-6,
    )


@pytest.mark.parametrize(("task", "calls"), [("depth", 2), ("motion", 7)])
def test_scoring_fills_its_batches_and_predicts_only_what_it_needs(
    workdir, task, calls, monkeypatch
):
    still = {"depth": np.ones((32, 64), "f"), "object_motion": np.zeros((32, 64, 3), "f")}
    monkeypatch.setattr(MotionPredictor, "motion", lambda *_: still)
    predictor, batches = depth_motion.load(workdir), []

    def count(params, batch):
        batches.append(batch)
        return {
            "depth": np.ones((4, 2, 2), np.float32),
            "next_from_current": np.eye(4)[None].repeat(4, 0),
        }

    result, _ = evaluator.score_split(dataclasses.replace(predictor, task=task, function=count))
    assert (result["images"], len(batches)) == (7, calls)


def test_real_kitti_gives_the_known_control_and_states_its_protocol(
    workdir, samples, tmp_path, capsys
):
    shutil.copytree(workdir, tmp_path / "run")
    data = {"name": "kitti_raw", "root": samples / "kitti_raw", "splits_dir": samples / "splits"}
    changes = {f"data.{key}": value for key, value in data.items()} | {
        "eval.protocol": "kitti_eigen"
    }
    depth_motion.evaluate(tmp_path / "run", changes)
    result = json.loads((tmp_path / "run/eval/kitti_eigen_test.json").read_text())
    assert result["scores"]["constant_control"]["abs_rel"] == pytest.approx(0.462, abs=1e-3)
    assert result["protocol"].keys() >= {"split", "truth", "crop", "cap", "scaling"}
    assert "25 of 697 images" in capsys.readouterr().out


def test_a_model_can_be_scored_on_another_dataset(workdir, tmp_path):
    helpers.write_cityscapes(tmp_path, "test")
    changes = {"data.name": "cityscapes", "data.root": tmp_path, "eval.protocol": "cityscapes"}
    result, _ = evaluator.score_split(depth_motion.load(workdir, changes))
    assert (result["images"], result["images_in_split"]) == (1, 1525)
    assert result["scores"]["constant_control"]["abs_rel"] == 0


def test_what_training_fixed_cannot_be_overridden(workdir):
    with pytest.raises(UserError, match=r"config\.model\.width is fixed"):
        depth_motion.load(workdir, {"model.width": 8})
