"""Each dataset, from files in its publisher's layout to training examples."""

import hashlib
import http.server
import shutil
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from depth_motion import UserError
from depth_motion.data import datasets, pipeline
from depth_motion.data.prepared import Frames
from depth_motion.data.readers import lists
from depth_motion.methods.depth_and_motion.examples import Clips, ClipSpec
from tests import helpers
from tests.helpers import SIZE, configure, frames, save


def open_frames(name, root, split="train", fields=(), truth="", **changes):
    values = {"name": name, "root": root, "height": SIZE[0], "width": SIZE[1], "flow_zoom": 1.0}
    values |= changes
    config = configure("kitti", {f"data.{key}": value for key, value in values.items()})
    return datasets.open_frames(config.data, split, fields, truth)


def lengths(dataset):
    return [run.length for run in dataset.segments]


def example(dataset, index, seed=0, **options):
    spec = ClipSpec(**{"size": SIZE, "fields": (), "outer_frames": True, "flip": False, **options})
    return Clips(dataset, spec)(index, np.random.default_rng(seed))


def assert_same_pictures(actual, expected):
    assert abs(np.array(actual, int) - expected).mean() < 4  # What compression changes.


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_kitti_trains_on_both_cameras_of_drives_outside_the_test_split(tmp_path, suffix):
    helpers.write_kitti(tmp_path, drive=1, suffix=suffix)
    helpers.write_kitti(tmp_path, drive=13)
    dataset = open_frames("kitti_raw", tmp_path)
    assert dataset.videos == [f"2011_09_26_drive_0001_sync/image_0{n}" for n in (2, 3)]
    assert len(dataset.records) == 12
    assert dataset[0]["intrinsics"].tolist() == [100, 100, 96, 32]
    assert_same_pictures(dataset[3]["image"], frames(4, seed=1)[3])


def test_kitti_root_may_be_a_date_a_drive_or_tfdss_usual_place(tmp_path):
    drive = helpers.write_kitti(tmp_path / "downloads/manual")
    for root in (drive, drive.parent, ""):
        assert lengths(open_frames("kitti_raw", root, cache_dir=tmp_path)) == [6, 6]


def test_kitti_drops_frames_that_are_listed_or_measured_as_static(tmp_path):
    helpers.write_kitti(tmp_path, count=9, speeds=[7, 7, 0, 7, 7, 7, 7, 7, 7])
    save(tmp_path / "splits/static_frames.txt", "2011_09_26 2011_09_26_drive_0001_sync 0000000006")
    assert lengths(open_frames("kitti_raw", tmp_path)) == [2, 6] * 2
    assert (
        lengths(open_frames("kitti_raw", tmp_path, splits_dir=tmp_path / "splits")) == [2, 3, 2] * 2
    )


def test_kitti_poses_and_speed(tmp_path):
    helpers.write_kitti(tmp_path)
    scored = open_frames("kitti_raw", tmp_path, truth="lidar")
    step = np.linalg.inv(scored[0]["world_from_camera"]) @ scored[1]["world_from_camera"]
    np.testing.assert_allclose(step[:3], np.c_[np.eye(3), [0, 0, 0.7303]], atol=1e-3)
    dataset = open_frames("kitti_raw", tmp_path, fields=("travel",))
    assert example(dataset, 0, fields=("travel",), frame_gap=2)["travel"] == pytest.approx(1.46)


def test_flipping_a_stereo_pair_swaps_the_cameras_sides(tmp_path):
    helpers.write_kitti(tmp_path)
    dataset = open_frames("kitti_raw", tmp_path, fields=("baseline",))
    seen = set()
    for index, seed in np.ndindex(10, 2):
        clip = example(dataset, index, seed + index, fields=("baseline",), flip=True)
        assert_same_pictures(255 - clip["stereo"], clip["pair"])
        is_left = (index < 5) != clip["flipped"]
        assert clip["baseline"] == (0.5 if is_left else -0.5)
        seen.add((index < 5, bool(is_left)))
    assert len(seen) == 4


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda d: (d.parent / "calib_cam_to_cam.txt").unlink(), "calib_cam_to_cam.txt is missing"),
        (lambda d: [save(path, "junk") for path in d.rglob("*.png")], "0000000000.png"),
        (lambda d: save(d / "oxts/data/0000000002.txt", "1 2"), "0000000002.txt should hold 30"),
        (
            lambda d: save(d / "image_02/data/0000000001.png", np.zeros((32, 96), "u1")),
            "does not fit",
        ),
        (lambda d: shutil.rmtree(d), "has no train data. Download"),
    ],
)
def test_bad_kitti_files_are_named(tmp_path, damage, message):
    damage(helpers.write_kitti(tmp_path))
    with pytest.raises(UserError, match=message):
        open_frames("kitti_raw", tmp_path)


def test_prepared_data_is_reused_until_its_source_or_a_setting_changes(tmp_path):
    drive = helpers.write_kitti(tmp_path)
    first = open_frames("kitti_raw", tmp_path)
    assert open_frames("kitti_raw", tmp_path).folder == first.folder
    assert open_frames("kitti_raw", tmp_path, max_zoom=1.5)[0]["image"].shape == (96, 288, 3)
    save(drive / "image_02/data/0000000000.png", frames(1, seed=7)[0])
    assert_same_pictures(open_frames("kitti_raw", tmp_path)[0]["image"], frames(1, seed=7)[0])


def test_damaged_prepared_data_is_named(tmp_path):
    helpers.write_kitti(tmp_path)
    folder = open_frames("kitti_raw", tmp_path).folder
    next(Path(folder).rglob("*array_record*")).write_bytes(b"junk")
    spec = ClipSpec(SIZE, (), outer_frames=False)
    with pytest.raises(UserError, match=f"{folder} is damaged"):
        next(pipeline.batches(Clips(open_frames("kitti_raw", tmp_path), spec), 2, seed=0))


def test_split_lists_download_against_their_checksum(tmp_path, monkeypatch):
    save(tmp_path / "site/list.txt", "frames")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(lists, "_GITHUB", f"http://127.0.0.1:{server.server_port}")
        checksum = hashlib.sha256(b"frames").hexdigest()
        monkeypatch.setitem(lists._FOLDER_AND_SHA256, "list.txt", (".", checksum))
        try:
            assert lists.locate("list.txt", None, tmp_path / "good").read_text() == "frames"
            save(tmp_path / "site/list.txt", "framez")
            with pytest.raises(UserError, match=r"--config\.data\.splits_dir"):
                lists.locate("list.txt", None, tmp_path / "bad")
        finally:
            server.shutdown()


def test_cityscapes_crops_the_bonnet_and_reads_its_json_files(tmp_path):
    helpers.write_cityscapes(tmp_path)
    fields = ("baseline", "intrinsics", "travel")
    dataset = open_frames("cityscapes", tmp_path, fields=fields, height=96, width=256)
    clip = example(dataset, 0, size=(96, 256), fields=fields)
    assert lengths(dataset) == [6, 6]
    assert clip["intrinsics"].tolist() == [200, 210, 130, 60]
    assert (clip["baseline"], clip["travel"]) == pytest.approx((0.2, 0.5))
    assert_same_pictures(clip["pair"][0], frames(1, size=(128, 256))[0][:96])
    shutil.rmtree(tmp_path / "camera")
    with pytest.raises(UserError, match=r"camera\.json"):
        open_frames("cityscapes", tmp_path)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_overlapping_triplets_store_each_frame_once(tmp_path, suffix):
    helpers.write_triplets(tmp_path, [10, 1, 0, 2], suffix)
    dataset = open_frames("triplets", tmp_path / "train.txt", fields=("mask", "intrinsics"))
    assert lengths(dataset) == [5, 3]
    assert_same_pictures([dataset[i]["image"] for i in range(5)], frames(5))
    assert example(dataset, 0, fields=("mask",))["mask"].sum((1, 2)).tolist() == [100, 0]


def test_normalised_intrinsics_are_refused_by_name(tmp_path):
    helpers.write_triplets(tmp_path, [0], camera="0.58,0,0.5,0,1.92,0.5,0,0,1")
    with pytest.raises(UserError, match=r"0_cam\.txt look normalised"):
        open_frames("triplets", tmp_path)


def test_footage_is_read_in_order_and_no_pair_spans_two_clips_or_a_cut(tmp_path):
    scene, other = frames(11), [255 - frame for frame in frames(4, seed=3)]
    for number, frame in enumerate(scene, start=1):
        save(tmp_path / f"walk/{number}.png", frame)
    helpers.film(tmp_path / "edited.mp4", scene[:5] + other)
    dataset = open_frames("footage", tmp_path)
    assert lengths(dataset) == [5, 4, 11]
    assert_same_pictures([dataset[9 + i]["image"] for i in range(11)], scene)
    last_before_cut = example(dataset, 3)
    assert last_before_cut["has_outer"].tolist() == [True, False]
    assert_same_pictures(last_before_cut["pair"], scene[3:5])
    assert_same_pictures(last_before_cut["outer"][0], scene[2])


def test_a_pause_in_footage_is_skipped(tmp_path):
    a, b, c = frames(3)
    assert lengths(open_frames("footage", helpers.film(tmp_path / "v.mp4", [a, b, b, b, c]))) == [3]


def test_a_camera_that_never_moves_is_refused(tmp_path):
    for number in range(20):
        save(tmp_path / f"{number}.png", frames(1)[0])
    with pytest.raises(UserError, match="still camera"):
        example(open_frames("footage", tmp_path), 0)


def test_a_field_that_the_dataset_lacks_is_named(tmp_path):
    with pytest.raises(UserError, match="needs 'intrinsics'"):
        open_frames("footage", helpers.film(tmp_path / "v.mp4", frames(2)), fields=("intrinsics",))


def test_identical_frames_stay_identical_after_augmentation():
    street = open_frames("street", "", scenes=1)
    still = Frames([street[0]] * 5, dict, street.segments, street.videos, "")
    clips = [
        example(still, 1, seed, size=(32, 96), flip=True, colour_jitter=0.5) for seed in (0, 1)
    ]
    for clip in clips:
        assert (np.concatenate([clip["pair"], clip["outer"]]) == clip["pair"][0]).all()
    assert (clips[0]["pair"] != clips[1]["pair"]).any()


def test_batches_cover_each_epoch_and_can_start_anywhere():
    class Numbers:
        def __len__(self):
            return 6

        def __call__(self, index, rng):
            return {"index": np.array(index), "noise": np.array(rng.random())}

    stream = pipeline.batches(Numbers(), 2, seed=1)
    first = [next(stream) for _ in range(6)]
    indices, noise = (np.concatenate([batch[key] for batch in first]) for key in ("index", "noise"))
    assert sorted(indices[:6]) == sorted(indices[6:]) == list(range(6))
    assert indices[:6].tolist() != indices[6:].tolist()
    assert len(set(noise)) == 12
    np.testing.assert_equal(next(pipeline.batches(Numbers(), 2, seed=1, start=4)), first[4])
    assert next(pipeline.batches(Numbers(), 1, seed=1, start=3))["index"] == indices[3]


def test_slow_footage_is_thinned_until_things_move(tmp_path):
    wide, _, _ = helpers.stereo_pair(0, (64, 300))
    for number in range(13):
        save(tmp_path / f"{number}.png", wide[:, number : number + 200])
    changes = {"data.root": tmp_path, "data.min_shift": 0.0175}
    assert len(datasets.open_frames(configure("video", changes).data, "train").records) == 4
