"""A user's own footage and depth, as they lie on a disk."""

import cv2
import numpy as np
import pytest
from PIL import Image

import depth_motion
from depth_motion import UserError
from depth_motion.data import datasets
from depth_motion.data.transforms import resize_image
from depth_motion.inference.outputs import predict_files
from depth_motion.io.bars import Bars
from depth_motion.tasks.contract import Options
from tests import helpers
from tests.helpers import SIZE, STORED, configure, film, frames, lose_packet, save
from tests.methods.supervised_depth.test_supervised import DEPTH, PICTURE, read_all

MILLIMETRES = np.uint16(np.rint(1000 * DEPTH))


def footage(root):
    changes = {
        "data.root": root,
        "data.height": SIZE[0],
        "data.width": SIZE[1],
        "data.min_shift": 0.0,
    }
    return datasets.open_frames(configure("video", changes).data, "train")


def runs(root):
    return [(run.shot, run.length) for run in footage(root).segments]


def test_depth_maps_our_outputs_and_workdirs_are_not_footage(workdir, tmp_path, caplog):
    root = tmp_path / "root"
    for number, frame in enumerate(frames(4)):
        save(root / f"room/{number}.color.png", frame)
        save(root / f"room/{number}.depth.png", frame[..., 0] * np.uint16(30))
        save(root / f"truth/{number}.png", frame[..., 0] * np.uint16(30))
        save(root / f"room/masks/{number}.png", frame)
        save(root / f"run/eval/{number}.png", frame)
    save(root / "run/config.json", "{}")
    (root / "run/checkpoints").mkdir()
    predict_files(
        depth_motion.load(workdir),
        film(root / "v.mp4", frames(3)),
        root / "out",
        Options(frames=True),
    )
    assert runs(root) == [("v.mp4", 3), ("root/room", 4)]
    assert "Skipping 12 of the files" in caplog.text


def test_black_bars_are_cut_off_before_training(tmp_path):
    data = footage(film(tmp_path / "v.mp4", [Bars(40, 40, 0, 0).restore(x) for x in frames(5)]))
    assert len(data.records) == 5
    assert abs(np.int16(resize_image(data[4]["image"], (64, 192))) - frames(5)[4]).mean() < 6


def test_bad_frames_are_named_and_no_pair_spans_one(tmp_path, caplog):
    for number, frame in enumerate(frames(7)):
        save(tmp_path / f"walk/{number}.jpg", frame)
    (tmp_path / "walk/3.jpg").write_bytes((tmp_path / "walk/3.jpg").read_bytes()[:900])
    lose_packet(tmp_path / "lost.ts")
    save(tmp_path / "junk.mp4", "no video")
    (_, before), *others = runs(tmp_path)
    assert (before <= 6, others) == (True, [("lost.ts", 4), *[(f"{tmp_path.name}/walk", 3)] * 2])
    assert all(name in caplog.text for name in ("3.jpg", "frame 7 of", "junk.mp4"))


def test_footage_with_no_parallax_is_left_out_or_refused_by_name(tmp_path, caplog):
    scene, lens = (
        frames(1, size=(256, 640))[0],
        np.array([[300.0, 0, 320], [0, 300, 128], [0, 0, 1]]),
    )
    turns = (
        lens @ cv2.Rodrigues(np.array([0, 0.025 * n, 0]))[0] @ np.linalg.inv(lens) for n in range(8)
    )
    film(
        tmp_path / "pan.mp4",
        [cv2.warpPerspective(scene, h, (640, 256))[48:208, 160:480] for h in turns],
    )
    still = [scene[::2, ::2].copy() for _ in range(8)]
    for number, frame in enumerate(still):
        frame[60:110, 15 * number : 15 * number + 80] = helpers.stereo_pair(0, (50, 80))[0]
    film(tmp_path / "tripod.mp4", still)
    config = configure("video", {"data.root": tmp_path, "data.min_shift": 0.0})
    with pytest.raises(
        UserError, match=r"pan\.mp4 the camera only turns.*tripod\.mp4 the camera stands"
    ):
        datasets.open_frames(config.data, "train")
    film(tmp_path / "walk.mp4", frames(8))
    assert [run.shot for run in datasets.open_frames(config.data, "train").segments] == ["walk.mp4"]
    assert "Leaving out footage with no parallax" in caplog.text


@pytest.mark.parametrize("name", ["val", "valid", "Validation"])
def test_a_validation_folder_is_held_out(tmp_path, name):
    for number, frame in enumerate(frames(3)):
        for split in ("train", name):
            save(tmp_path / f"{split}/{number}.jpg", frame)
            np.save(tmp_path / f"{split}/{number}.npy", np.ones(SIZE))
    assert [
        len(read_all("depth_pairs", tmp_path, s, relative=True)) for s in ("train", "test")
    ] == [3, 3]
    assert runs(tmp_path) == [(f"{tmp_path.name}/train", 3)]


def test_no_frame_is_in_two_splits(tmp_path):
    for drive in (1, 5):
        helpers.write_kitti(tmp_path, drive, count=2)
    data = configure("kitti", {"data.root": tmp_path, "data.validation": 0.5}).data
    for fields in ((), ("right",), ("depth",), ("baseline",)):
        assert {
            run.shot[17:21] for run in datasets.open_frames(data, "train", fields).segments
        } == {"0001"}
    assert {
        run.shot[17:21] for run in datasets.open_frames(data, "val", truth="lidar").segments
    } == {"0005"}

    street = {"name": "street", "root": "", "scenes": 2, "height": 8, "width": 16}
    assert len(datasets.open_frames(street, "train").segments) == 2
    assert len(datasets.open_frames(street | {"validation": 0.5}, "train").segments) == 1


def test_a_trained_model_cannot_be_scored_on_a_split_that_is_made_afterwards():
    for changes in ({"data.validation": 0.5, "eval.split": "val"}, {"data.held_out": "1"}):
        with pytest.raises(UserError, match="frames that it has trained on"):
            depth_motion.load(STORED / "supervised_folder", changes)


def test_an_orientation_tag_turns_depth_with_its_picture(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 3  # Half a turn.
    for name, values in (("0.png", PICTURE), ("0_depth.png", MILLIMETRES)):
        Image.fromarray(values[::-1, ::-1]).save(tmp_path / name, exif=exif)
    (frame,) = read_all("depth_pairs", tmp_path, depth_unit="mm")
    np.testing.assert_array_equal(frame["image"], PICTURE)
    np.testing.assert_allclose(frame["depth"], DEPTH, rtol=1e-5)


def test_masked_filler_and_a_simulators_sky_are_unknown(tmp_path):
    save(tmp_path / "0.jpg", PICTURE)
    depth, mask = DEPTH.copy(), np.ones_like(DEPTH)
    depth[:3], mask[:, :4] = 10_000, 0
    np.save(tmp_path / "0_depth.npy", depth[..., None])
    np.save(tmp_path / "0_depth_mask.npy", mask)
    for settings in ({"depth_unit": "m"}, {"relative": True}):
        (frame,) = read_all("depth_pairs", tmp_path, **settings)
        np.testing.assert_array_equal(frame["depth"] > 0, (mask > 0) & (depth < 10))
    assert (
        read_all("depth_pairs", tmp_path, depth_unit="m", max_depth=0)[0]["depth"].max() == 10_000
    )


def test_depth_may_be_smaller_than_its_picture_but_not_of_another_shape(tmp_path):
    save(tmp_path / "rgb/0.png", PICTURE.repeat(3, 0).repeat(3, 1))
    save(tmp_path / "depth/0.png", MILLIMETRES)
    (frame,) = read_all("depth_pairs", tmp_path, depth_unit="mm")
    np.testing.assert_allclose(frame["depth"], DEPTH.repeat(3, 0).repeat(3, 1), rtol=1e-5)
    save(tmp_path / "depth/0.png", MILLIMETRES[:8])
    with pytest.raises(UserError, match="differs in shape"):
        read_all("depth_pairs", tmp_path, depth_unit="mm")


def test_colour_and_depth_are_paired_by_the_nearest_time(tmp_path, caplog):
    for number, lag in enumerate((0.004, 0, -0.004, 0.015, None, 0.004)):
        save(
            tmp_path / f"train/rgb/{1600000000 + number / 10:.6f}.png",
            np.full_like(PICTURE, number),
        )
        if lag is not None:
            name = f"train/depth/{1600000000 + number / 10 + lag:.6f}.png"
            save(tmp_path / name, np.full_like(MILLIMETRES, 1000 * (1 + number)))
    pairs = read_all("depth_pairs", tmp_path, depth_unit="mm")
    assert [(f["image"].max(), round(f["depth"].max())) for f in pairs] == [
        (n, n + 1) for n in (0, 1, 2, 3, 5)
    ]
    assert "Skipping 1 files" in caplog.text
