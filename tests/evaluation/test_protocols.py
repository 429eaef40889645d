"""The published splits and scoring rules."""

import hashlib
import shutil

import h5py
import numpy as np
import pytest
import scipy.io

from depth_motion import UserError
from depth_motion.data import datasets
from depth_motion.data.readers import kitti_splits, lists
from depth_motion.evaluation import evaluator, report
from depth_motion.methods.depth_and_motion.examples import Clips, ClipSpec
from depth_motion.tasks.depth import scoring
from depth_motion.tasks.depth.protocols import PROTOCOLS
from depth_motion.training import starting
from tests import helpers
from tests.data.test_stereo_data import pfm
from tests.helpers import SIZE, configure, predictor_of, save


def drives(config, split="train"):
    source, request = datasets.make_request(config.data, split)
    return sorted({int(shot.name[17:21]) for shot in source.shots(request, None)})


def test_the_known_drives_and_checksums_are_the_published_ones(samples):
    names = (samples / "splits/test_scenes_eigen.txt").read_text().split()
    assert {f"{name}_sync" for name in names} == kitti_splits.TEST_DRIVES
    listed = kitti_splits.read_list(samples / "splits/eigen_zhou/train_files.txt")
    assert {drive for drive, _ in listed} == kitti_splits.TRAINING_DRIVES
    assert sum(map(len, listed.values())) == 39_810
    for name, (_, checksum) in lists._FOLDER_AND_SHA256.items():
        assert hashlib.sha256((samples / "splits" / name).read_bytes()).hexdigest() == checksum


def test_only_the_published_drives_train_unless_there_are_none_or_all_are_asked_for(tmp_path):
    config = configure("kitti", {"data.root": tmp_path})
    for number in (13, 60):
        helpers.write_kitti(tmp_path, number, count=1)
    assert drives(config) == [60]
    helpers.write_kitti(tmp_path, 5, count=1)
    assert drives(config) == [5]
    assert drives(configure("kitti", {"data.root": tmp_path, "data.kitti_split": "all"})) == [5, 60]
    began = {"config": configure("kitti", {"data.kitti_split": "all"}).to_dict()}
    assert drives(starting.fitted_to_data(config, began)) == [5, 60]


def test_the_lists_name_the_examples_and_the_validation_frames(tmp_path):
    drive = helpers.write_kitti(tmp_path, count=9, speeds=[0] * 9).name
    entries = ("1 l", "2 l", "7 r")
    save(
        tmp_path / "eigen_zhou/train_files.txt",
        "".join(f"2011_09_26/{drive} {e}\r\n" for e in entries),
    )
    save(tmp_path / "eigen_zhou/val_files.txt", f"2011_09_26/{drive} 0 r")
    changes = {"data.root": tmp_path, "data.splits_dir": tmp_path, "data.height": SIZE[0]}
    data = configure("kitti", changes | {"data.width": SIZE[1], "data.flow_zoom": 1.0}).data
    pictures = np.array(helpers.frames(9, seed=1), int)
    for fields in ((), ("baseline",)):
        spec = ClipSpec(SIZE, fields, outer_frames=True, flip=False)
        clips = Clips(datasets.open_frames(data, "train", fields), spec)
        pairs = [clips(i, np.random.default_rng(0))["pair"] for i in range(len(clips))]
        expected = np.array([pictures[1:3], pictures[2:4], 255 - pictures[7:9]])
        assert (abs(pairs - expected).mean((1, 2, 3, 4)) < 4).all()
    scored = datasets.open_frames(data, "val", truth="lidar")
    assert (scored.segments[0].shot, scored[0]["depth"][41, 110]) == (f"{drive}/image_03", 11)
    # Without the lists, those frames were trained on.
    with pytest.raises(UserError, match="choose from train, test"):
        datasets.open_frames(configure("kitti", {"data.root": tmp_path}).data, "val", truth="lidar")


def test_a_whole_tree_fetches_the_list_and_trains_without_it_where_there_is_no_network(
    tmp_path, monkeypatch, caplog
):
    for name in (*kitti_splits.TRAINING_DRIVES, "2011_09_26_drive_0060_sync"):
        (tmp_path / name[:10] / name / "image_02").mkdir(parents=True)
    config = configure("kitti", {"data.root": tmp_path})
    monkeypatch.setattr(lists, "locate", lambda *_: tmp_path / "list.txt")
    assert starting.fitted_to_data(config, None).data.kitti_split == "eigen"
    assert "not the published list" in caplog.text
    save(tmp_path / "list.txt", "2011_09_26/2011_09_26_drive_0001_sync 1 l")
    assert starting.fitted_to_data(config, None).data.kitti_split == "eigen_zhou"


@pytest.mark.parametrize(
    ("size", "bounds"), [((375, 1242), (153, 371, 44, 1197)), ((370, 1224), (151, 366, 43, 1180))]
)
def test_gargs_crop_is_truncated_as_published(size, bounds):
    rows, columns = PROTOCOLS["kitti_eigen"].window(size)
    assert (rows.start, rows.stop, columns.start, columns.stop) == bounds


def test_annotated_truth_is_neither_cropped_nor_capped_but_predictions_are_clipped():
    truth = np.zeros((10, 10), np.float32)
    truth[0, 0] = 100
    result = {"depth": np.full((10, 10), 100, np.float32)}
    scores = scoring.score_image({"depth": truth}, result, PROTOCOLS["kitti_annotated"], True)
    assert scores["unscaled"]["abs_rel"] == pytest.approx(0.2)


def test_a_bad_oxts_file_costs_only_its_pose(tmp_path):
    drive = helpers.write_kitti(tmp_path)
    save(drive / "oxts/data/0000000000.txt", "1 2")
    (drive / "oxts/data/0000000002.txt").unlink()
    scored = datasets.open_frames(
        configure("kitti", {"data.root": tmp_path}).data, "train", (), "lidar"
    )
    assert scored[0]["depth"].max() == 11
    assert ["world_from_camera" in scored[i] for i in range(4)] == [False, True, False, True]


def test_kitti_2012_gives_each_pair_once(tmp_path):
    for folder, shade in (("image_0", 1), ("image_1", 1), ("colored_0", 2), ("colored_1", 2)):
        save(tmp_path / f"training/{folder}/000001_10.png", np.full((8, 16), shade, np.uint8))
    save(tmp_path / "training/disp_noc/000001_10.png", np.full((8, 16), 256, np.uint16))
    for fields, shade in ((("right", "disparity"), 1), (("right",), 2)):
        pairs = datasets.open_frames({"name": "kitti2012", "root": str(tmp_path)}, "train", fields)
        assert (len(pairs.records), pairs[0]["image"].max()) == (1, shade)


def scored_matcher(disparity, changes):
    """The result of a matcher that always says the same."""

    def constant(params, batch):
        shape = batch["left"].shape
        return {"disparity": np.full(shape, disparity, np.float32), "valid": np.ones(shape, bool)}

    config = configure("stereo_baseline", changes | {"stereo.disparities": 16})
    return evaluator.score_split(predictor_of(config, 0, "disparity", "pixels", {}, constant))[0]


def test_kitti_2015_pools_pixels_and_scores_the_foreground_apart(tmp_path):
    # One pair has 30 right pixels. The other has 10 wrong ones, and 4 of them are on a car.
    # Those ten match outside the right view, but the benchmark counts them.
    for number, count, value, on_cars in ((33, 30, 1, 0), (34, 10, 9, 4)):
        truth, objects = np.zeros((32, 64), np.uint16), np.zeros((32, 64), np.uint8)
        truth[:count, 4], objects[:on_cars] = 256 * value, 3
        views = dict.fromkeys(("image_2", "image_3"), objects)
        for folder, content in (views | {"disp_noc_0": truth, "obj_map": objects}).items():
            save(tmp_path / f"{folder}/{number:06d}_10.png", content)
    result = scored_matcher(1, {"data.root": tmp_path})
    assert {name: row["d1"] for name, row in result["scores"].items()} == pytest.approx(
        {"matcher": 25, "background": 100 * 6 / 36, "foreground": 100, "constant_control": 0}
    )
    assert result["protocol"]["average"] == "pixels"


def test_a_middlebury_scene_is_scored_once_at_the_stated_resolution(tmp_path):
    def write(folder, width, truth):
        for name in ("im0.png", "im1.png"):
            save(tmp_path / folder / name, np.zeros((32, width), np.uint8))
        pfm(tmp_path / folder / truth, np.full((32, width), width / 100))

    for size, width in (("Q", 700), ("H", 1400), ("F", 2800)):
        write(f"training{size}/Motorcycle", width, "disp0GT.pfm")
        write(f"training{size}/MotorcycleE", width, "disp0GT.pfm")
    for scene in ("Motorcycle-perfect", "Motorcycle-imperfect", "Pipes-perfect"):
        write(scene, 2800, "disp0.pfm")
    data = {"data.name": "middlebury", "data.root": tmp_path}
    for resolution, error in (("quarter", 7), ("half", 14), ("full", 28)):
        result = scored_matcher(0, data | {"data.resolution": resolution})
        errors = {name: own["matcher"]["mean_px"] for name, own in result["by_shot"].items()}
        assert (errors, result["images"]) == ({"Motorcycle": error, "Pipes-perfect": error}, 2)
        assert f"resolution: {resolution}" in report.table(result)
    write("trainingQ/Recycle", 700, "disp0GT.pfm")
    with pytest.raises(UserError, match=r"Recycle.*too small"):
        scored_matcher(0, data | {"data.resolution": "half"})


def test_nyus_two_truths_have_two_names_and_are_found_from_a_root_above(tmp_path):
    def scored(protocol):
        config = configure("supervised_nyu", {"data.root": tmp_path, "eval.protocol": protocol})
        depth = {"depth": np.ones((4, 2, 2), np.float32)}
        result, _ = evaluator.score_split(
            predictor_of(config, 0, "depth", "metres", {}, lambda *_: depth)
        )
        about = result["protocol"]
        return about["name"], about["truth"], result["scores"]["unscaled"]["rmse"]

    folder, picture = tmp_path / "nyu_depth_v2", np.zeros((48, 64, 3), np.uint8)
    save(folder / "official_splits/test/room/rgb_00001.jpg", picture)
    save(folder / "official_splits/test/room/sync_depth_00001.png", np.full((48, 64), 3000, "u2"))
    assert scored("nyu") == scored("nyu_raw") == ("nyu_raw", "raw", 2)
    shutil.rmtree(folder / "official_splits")
    with h5py.File(folder / "nyu_depth_v2_labeled.mat", "w") as file:
        file["images"] = [picture.T]
        file["depths"], file["rawDepths"] = (np.full((1, 64, 48), x) for x in (2.0, 3.0))
    scipy.io.savemat(folder / "splits.mat", {"testNdxs": [[1]]})
    assert scored("nyu") == ("nyu", "in_painted", 1)
    assert scored("nyu_raw") == ("nyu_raw", "raw", 2)
