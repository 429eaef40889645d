"""A matcher on a user's pairs and videos."""

import json

import cv2
import numpy as np
import pytest

import depth_motion
from depth_motion import cli
from depth_motion.geometry import block_matching
from depth_motion.io import images
from depth_motion.methods.stereo_matching import baselines, tiling
from tests.helpers import STORED, film, save, stereo_pair

LEFT, RIGHT, _ = stereo_pair(0, (96, 256), flat=True)  # At a disparity of 4.


@pytest.fixture(scope="module")
def sgbm():
    return depth_motion.load(depth_motion.get_config("stereo_baseline:sgbm"))


def predict(*words):
    cli.main(["predict", "--config=stereo_baseline:sgbm", *map(str, words)])


def test_a_twelve_bit_pair_matches_as_its_copy_does(sgbm, tmp_path):
    deep = [np.uint16(16) * view[..., 0] for view in (LEFT, RIGHT)]
    paths = [save(tmp_path / f"{n}.png", view) for n, view in enumerate(deep)]
    for pair in (deep, paths):
        np.testing.assert_equal(sgbm.disparity(*pair), sgbm.disparity(LEFT, RIGHT))


def test_disparity_may_be_negative(sgbm):
    right = RIGHT.copy()
    right[:32] = np.roll(LEFT[:32], 6, 1)
    for model in (sgbm, depth_motion.load(STORED / "stereo_kitti")):
        disparity = model.disparity(LEFT, right)["disparity"][:, 20:-20]
        assert np.mean(abs(disparity[:28] + 6) < 1) > 0.95 < np.mean(abs(disparity[36:] - 4) < 1)


def test_columns_that_the_right_camera_does_not_see_are_not_valid(sgbm):
    left, right = LEFT[:, :-20], RIGHT[:, 20:]  # Now 24.
    valid = sgbm.disparity(left, right)["valid"]
    assert valid[:, :22].mean() < 0.05
    assert valid[:, 28:].mean() > 0.95


def test_opencv_matches_a_large_pair_in_bands(monkeypatch):
    left, right, truth = (
        images.to_grey(x) if x.ndim == 3 else x for x in stereo_pair(0, (300, 128))
    )
    rows, matcher = [], block_matching.create_sgbm(16)

    class Spy:
        getBlockSize, getNumDisparities = matcher.getBlockSize, matcher.getNumDisparities

        def compute(self, *views):
            rows.append(len(views[0]))
            return matcher.compute(*views)

    monkeypatch.setattr(tiling.layout, "__defaults__", (16 * 144 * 100,))
    assert np.mean(abs(baselines.run_opencv(Spy(), left, right) - truth) < 1) > 0.9
    assert max(rows) <= 100


def test_a_video_is_matched_side_by_side_or_from_two_files(tmp_path):
    lefts, rights, _ = zip(*(stereo_pair(n, (96, 256), flat=True) for n in range(3)), strict=True)
    both = film(tmp_path / "both.mp4", np.concatenate([lefts, rights], 2))
    left, right = film(tmp_path / "left.mp4", lefts), film(tmp_path / "right.mp4", rights)
    usual = f"--output={tmp_path}/out", "--frames", "--calibration=100,0.1"
    predict(f"--input={both}", *usual)
    predict(f"--input={left}", f"--right={right}", *usual)
    for stem in ("both", "left"):
        maps = [np.load(path) for path in tmp_path.glob(f"out/{stem}_frames/*_depth.npy")]
        assert np.median(maps, (1, 2)) == pytest.approx([2.5] * 3, rel=0.02)
        assert (
            cv2.VideoCapture(tmp_path / f"out/{stem}_disparity.mp4").get(cv2.CAP_PROP_FRAME_COUNT)
            == 3
        )
    with pytest.raises(SystemExit, match="differ in their number of frames"):
        predict(f"--input={left}", f"--right={film(tmp_path / 'short.mp4', rights[:2])}", *usual)


def test_a_calibrated_pair_gives_a_cloud_of_its_valid_pixels(tmp_path):
    left, right = save(tmp_path / "a.png", LEFT), save(tmp_path / "b.png", RIGHT)
    words = f"--input={left}", f"--right={right}", f"--output={tmp_path}", "--calibration=100,0.1"
    predict(*words, "--formats=disparity,points")
    body = (tmp_path / "a_points.ply").read_bytes().split(b"end_header\n", 1)[1]
    points = np.frombuffer(body, [("place", "<f4", 3), ("colour", "u1", 3)])["place"]
    assert len(points) == pytest.approx(
        (images.read_values(tmp_path / "a_valid.png") > 0).sum(), rel=0.01
    )
    assert np.median(points[:, 2]) == pytest.approx(2.5, rel=0.02)
    assert json.loads((tmp_path / "a_disparity.json").read_text())["depth_units"] == "metres"
