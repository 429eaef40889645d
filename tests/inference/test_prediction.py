import json

import numpy as np
import pytest

import depth_motion
from depth_motion import UserError
from depth_motion.inference.outputs import predict_files
from depth_motion.io import images, video
from depth_motion.tasks.contract import Options
from tests import noisy
from tests.helpers import REPOSITORY, film, frames, save

ODD = frames(3, size=(67, 101))


@pytest.fixture(scope="module")
def predictor(tmp_path_factory):
    return depth_motion.load(noisy.write_workdir("demo", tmp_path_factory.mktemp("noisy")))


def test_a_stored_workdir_of_format_1_predicts_what_it_did():
    folder = REPOSITORY / "tests/fixtures/workdir_format_1"
    depth = depth_motion.load(folder, {"model.dtype": "float32"}).depth(folder / "image.png")
    np.testing.assert_allclose(depth, np.load(folder / "image_depth.npy"), rtol=1e-3)


def test_odd_sizes_are_kept_and_float_copies_agree(predictor):
    depth = predictor.depth(ODD[0])
    assert (depth.shape, depth.dtype) == ((67, 101), np.float32)
    np.testing.assert_array_equal(predictor.depth(ODD[0] / 255), depth)


def test_motion_comes_back_in_the_images_own_pixels(predictor):
    result = predictor.motion(ODD[0], ODD[1], (58, 60, 50, 33))
    assert result["object_motion"].shape == (67, 101, 3)
    assert np.log(result["depth"]).std() > 0.05
    np.testing.assert_allclose(result["intrinsics"], (58, 60, 50, 33), rtol=1e-5)
    np.testing.assert_allclose(result["depth"], predictor.depth(ODD[0]), rtol=1e-4)
    for intrinsics, message in ((None, "needs intrinsics"), ((0.58, 1.9, 0.5, 0.5), "normalised")):
        with pytest.raises(UserError, match=message):
            predictor.motion(ODD[0], ODD[1], intrinsics)


def test_changing_one_sample_leaves_anothers_prediction_alone(predictor):
    def pair(seed):
        image, following = frames(2, seed, predictor.size)
        return {"image": image, "next_image": following, "intrinsics": np.float32([37, 37, 32, 16])}

    first, second = (predictor.run([pair(0), pair(seed)], 4)[0] for seed in (1, 2))
    assert all(value.std() > 0 for value in first.values())
    np.testing.assert_equal(first, second)


def test_a_folder_gives_arrays_pictures_and_units_that_do_not_collide(predictor, tmp_path):
    for name, picture in zip(("a.png", "a.jpg", "b.1.png"), ODD, strict=True):
        save(tmp_path / "in" / name, picture)
    predict_files(predictor, tmp_path / "in", tmp_path / "out", Options())
    expected = {f"{s}_depth.{e}" for s in ("a.png", "a.jpg", "b.1") for e in ("npy", "png", "json")}
    assert {path.name for path in (tmp_path / "out").iterdir()} == expected
    np.testing.assert_array_equal(np.load(tmp_path / "out/b.1_depth.npy"), predictor.depth(ODD[2]))
    assert images.read_image(tmp_path / "out/b.1_depth.png").shape == (67, 101, 3)
    assert json.loads((tmp_path / "out/b.1_depth.json").read_text())["units"] == "relative"


def test_a_bad_picture_among_many_is_named_and_leaves_only_whole_files(predictor, tmp_path):
    for number in range(12):
        save(tmp_path / f"in/{number}.png", "no picture" if number == 5 else ODD[number % 3])
    with pytest.raises(UserError, match=r"Cannot read .*5\.png"):
        predict_files(predictor, tmp_path / "in", tmp_path / "out", Options())
    assert not list((tmp_path / "out").glob(".*"))
    for number in {*range(12)} - {5}:
        written = np.load(tmp_path / f"out/{number}_depth.npy")
        np.testing.assert_array_equal(written, predictor.depth(ODD[number % 3]))


def test_outputs_never_replace_inputs(predictor, tmp_path):
    save(tmp_path / "a.png", ODD[0])
    before = save(tmp_path / "a_depth.png", ODD[1]).read_bytes()
    with pytest.raises(UserError, match=r"a_depth\.png is an input"):
        predict_files(predictor, tmp_path, tmp_path, Options())
    assert (tmp_path / "a_depth.png").read_bytes() == before


def test_a_video_gives_a_video_with_the_same_timing_and_its_frames(predictor, tmp_path):
    predict_files(
        predictor, film(tmp_path / "v.mp4", frames(5)), tmp_path / "out", Options(frames=True)
    )
    decoded = list(video.read_video(tmp_path / "out/v_depth.mp4"))
    assert [time for _, time in decoded] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])
    assert decoded[0][0].shape == (64, 192, 3)
    assert np.load(tmp_path / "out/v_frames/000004_depth.npy").shape == (64, 192)
