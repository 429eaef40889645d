"""What is done around a matcher."""

import json

import numpy as np
import pytest

import depth_motion
from depth_motion import UserError, cli
from depth_motion.data import datasets
from depth_motion.io import images
from depth_motion.tasks import processing
from tests.helpers import STORED, configure, predictor_of, save, stereo_pair
from tests.runs import write_data

LEFT, RIGHT, TRUTH = stereo_pair(7, (48, 96))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("data"))


def test_predicting_a_pair_gives_disparity_validity_and_depth_that_can_be_trained_on(tmp_path):
    save(tmp_path / "left/a_left.png", LEFT[:45, :91])
    save(tmp_path / "right/a_right.png", RIGHT[:45, :91])
    calibration = save(
        tmp_path / "calib.txt",
        "\ufeffP0: 100 0 45 0 0 100 22 0 0 0 1 0\r\n\r\n P1:  100 0 45 -40 0 100 22 0 0 0 1 0",
    )
    folders = [
        f"--{flag}={tmp_path / name}"
        for flag, name in (("input", "left"), ("right", "right"), ("output", "out"))
    ]
    cli.main(
        [
            "predict",
            f"--workdir={STORED / 'stereo_kitti'}",
            f"--calibration={calibration}",
            *folders,
        ]
    )
    disparity, depth = (
        np.load(tmp_path / f"out/a_left_{name}.npy") for name in ("disparity", "depth")
    )
    valid = images.read_image(tmp_path / "out/a_left_valid.png")[..., 0] > 0
    assert (disparity.shape, disparity.dtype, depth.dtype) == ((45, 91), np.float32, np.float32)
    assert np.mean(np.abs(disparity - TRUTH[:45, :91]) < 1) > 0.9
    np.testing.assert_allclose(depth * disparity, 40 * (disparity > 0), rtol=1e-5)
    assert (
        json.loads((tmp_path / "out/a_left_disparity.json").read_text())["depth_units"] == "metres"
    )

    changes = {
        "data.root": tmp_path / "left",
        "data.truth_root": tmp_path / "out",
        "data.depth_unit": "m",
    }
    source, request = datasets.make_request(
        configure("supervised_folder", changes).data, "train", ("depth",)
    )
    (shot,) = source.shots(request, tmp_path)
    assert 0 < valid.mean() < 1
    np.testing.assert_array_equal(shot.readers[0]()["depth"], depth * valid)


def prepared(left, right, count, check=True):
    """What a matcher is given of a pair."""
    given = {}

    def matcher(params, batch):
        given.update({key: value[0] for key, value in batch.items()})
        return dict.fromkeys(("disparity", "valid"), np.zeros(batch["left"].shape, bool))

    config = configure("stereo_baseline", {"stereo.disparities": count})
    predictor_of(config, 0, "disparity", "pixels", {}, matcher).disparity(left, right, check)
    return given


def test_pairs_of_mixed_sizes_share_a_few_programs_and_padding_changes_next_to_nothing():
    sizes = np.random.default_rng(0).integers((260, 520), (384, 1280), (500, 2))
    assert len({processing.padded(np.zeros(size, np.uint8))[0].shape for size in sizes}) == 5
    model = depth_motion.load(STORED / "stereo_kitti")
    left, right, _ = stereo_pair(0, (40, 130))
    wide = prepared(left, right, 16, check=False)
    tight = wide | {side: wide[side][:, :160] for side in ("left", "right")}
    assert wide["left"].shape == (64, 256)
    results = [model.run([example])[0]["disparity"][:40, :130] for example in (wide, tight)]
    assert np.mean(np.isclose(*results, atol=0.01)) > 0.99


def test_bad_pairs_are_refused_and_the_range_follows_the_pair():
    left, right, _ = stereo_pair(0, (160, 320), flat=True)
    far = np.roll(left, -20, 1)
    for other, count, message in [
        (right[:-1], 0, "differ in size, 320x160 against 320x159"),
        (np.roll(left, 6, 1), 0, "swapped"),
        (np.roll(right, 5, 0), 0, "not rectified"),
        (stereo_pair(1, (160, 320))[1], 0, "same scene"),
        (far, 16, "disparities reach at least 20, but config.stereo.disparities is 16"),
    ]:
        with pytest.raises(UserError, match=message):
            prepared(left, other, count)
    ranges = [len(prepared(left, x, 0)["disparities"]) for x in (far, np.roll(left, -70, 1))]
    assert ranges == [32, 96]
