"""One camera: reading it, checking it against its picture, and what a model makes of it."""

import dataclasses
import json

import cv2
import numpy as np
import pytest

import depth_motion
from depth_motion import UserError, cli
from depth_motion.data import datasets
from depth_motion.data.sources import Lens
from depth_motion.inference.outputs import predict_files
from depth_motion.io import camera_files
from depth_motion.io.bars import Bars
from depth_motion.io.camera import Camera
from depth_motion.tasks.contract import Options
from tests.helpers import configure, film, frames, predictor_of, save, stereo_pair, tiny

K = np.array([[500.0, 0, 160], [0, 500, 80], [0, 0, 1]])
LEFT, RIGHT, GREY_RIGHT = (np.c_[K, [x, 0, 0]] for x in (0, -50, -60))
DISTORTION = (-0.25, 0.125, 0, 0)


def numbers(matrix, separator=" "):
    return separator.join(map(str, np.ravel(matrix)))


def opencv(path, **entries):
    storage = cv2.FileStorage(path, cv2.FILE_STORAGE_WRITE)
    for entry in entries.items():
        storage.write(*entry)
    storage.release()
    return path


def ros(path, projection):
    matrices = {
        "camera_matrix": K,
        "distortion_coefficients": DISTORTION,
        "projection_matrix": projection,
    }
    text = "".join(f"{k}:\n  rows: 3\n  data: [{numbers(x, ', ')}]\n" for k, x in matrices.items())
    return save(path, f"image_width: 320\nimage_height: 160\ndistortion_model: plumb_bob\n{text}")


def test_every_format_gives_the_same_camera(tmp_path):
    entries = {"camera_matrix": K, "dist_coeffs": np.array([DISTORTION], float)}
    entries |= {"image_width": 320, "image_height": 160}
    texts = [opencv(tmp_path / f"c.{suffix}", **entries) for suffix in ("yml", "xml", "json")]
    colmap = f"# Camera list\n1 OPENCV 320 160 500 500 160.5 80.5 {numbers(DISTORTION)}\n"
    texts += [ros(tmp_path / "left.yaml", LEFT), save(tmp_path / "cameras.txt", colmap), tmp_path]
    expected = Camera((500, 500, 160, 80), (160, 320), DISTORTION)
    for text in (*texts, "500,500,160,80,-0.25,0.125,0,0,320x160", expected):
        assert camera_files.read_camera(str(text), "") == expected, text


def test_every_format_gives_the_same_rig(tmp_path):
    kitti = dict(P0=LEFT, P1=GREY_RIGHT, P2=LEFT, P3=RIGHT)  # noqa: C408
    odometry = save(
        tmp_path / "calib.txt", "".join(f"{k}: {numbers(p)}\n" for k, p in kitti.items())
    )
    save(tmp_path / "model/rigs.txt", "1 2 CAMERA 1 CAMERA 2 1 1 0 0 0 -0.1 0 0")
    colmap = "".join(f"{n} SIMPLE_PINHOLE 320 160 500 160.5 80.5\n" for n in (1, 2))
    for text in (
        odometry,
        opencv(tmp_path / "stereo.yml", P1=LEFT, P2=RIGHT),
        opencv(
            tmp_path / "q.xml",
            Q=np.array([[1, 0, 0, -160], [0, 1, 0, -80], [0, 0, 0, 500], [0, 0, 10.0, 0]]),
        ),
        ros(tmp_path / "right.yaml", RIGHT),
        save(tmp_path / "model/cameras.txt", colmap),
        f"{ros(tmp_path / 'left.yaml', LEFT)},10cm",
        "500,0.1",
        "500,100mm",
    ):
        rig = camera_files.read_stereo_rig(str(text))
        assert (rig.focal * rig.baseline / 8, rig.offset) == pytest.approx((6.25, 0)), text
    assert camera_files.read_stereo_rig(str(odometry), is_grey=True).baseline == pytest.approx(0.12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("500,100", "is it in millimetres"),
        ("500,nan", "positive length"),
        ("500,-0.1", "positive length"),
        ("0.6,0.1", "normalised"),
        ("500,wide", "is neither"),
    ],
)
def test_a_rig_that_cannot_be_right_is_refused(text, message):
    with pytest.raises(UserError, match=message):
        camera_files.read_stereo_rig(text)


def test_a_picture_that_was_resized_or_turned_is_refused():
    for intrinsics, size in (
        ((721, 721, 609, 172), (375, 1242)),
        ((500, 500, 320, 240), (480, 640)),
    ):
        height, width = size
        for camera in (Camera(intrinsics), Camera(intrinsics, size)):
            camera.check(size, "it")
            for other in ((height // 2, width // 2), (width, height), (1.5 * height, 1.5 * width)):
                with pytest.raises(UserError, match="does not fit"):
                    camera.check(other, "it")
    Camera((500, 500, 20, 240), (480, 640)).check((480, 640), "a crop whose size is stated")


def test_the_commands_check_the_camera_and_write_nothing(workdir, tmp_path):
    left, right = (
        save(tmp_path / f"{n}.png", x) for n, x in enumerate(stereo_pair(0, (80, 160))[:2])
    )
    rig = f"--calibration={opencv(tmp_path / 'c.yml', P1=LEFT, P2=RIGHT)}"
    for words in (
        ["--config=stereo_baseline:sgbm", f"--right={right}", rig],
        [f"--workdir={workdir}", "--intrinsics=500,500,160,80"],
    ):
        with pytest.raises(SystemExit, match=r"0\.png is 160x80, which does not fit"):
            cli.main(["predict", f"--input={left}", f"--output={tmp_path}/out", *words])
        assert not list(tmp_path.glob("out/*"))


def test_calibrated_footage_is_undistorted_and_its_camera_outlives_the_file(tmp_path):
    straight, matrix = frames(5), np.array([[110.0, 0, 96], [0, 110, 32], [0, 0, 1]])
    grid = np.float32(np.dstack(np.meshgrid(range(192), range(64))))
    sources = cv2.undistortPoints(grid.reshape(-1, 1, 2), matrix, np.array(DISTORTION), P=matrix)
    bent = [cv2.remap(x, sources.reshape(grid.shape), None, cv2.INTER_CUBIC) for x in straight]
    clip = film(tmp_path / "v.mp4", bent)
    file = opencv(tmp_path / "c.yml", K=matrix, D=np.array([DISTORTION], float))
    changes = {"data.root": clip, "data.intrinsics": file, "data.min_shift": 0.0}
    config = configure(
        "video", changes | {"data.height": 64, "data.width": 192, "data.flow_zoom": 1.0}
    )
    assert config.model.intrinsics == "given"
    frame = datasets.open_frames(config.data, "train", ("intrinsics",))[0]
    errors = [abs(np.int16(x) - straight[0]).mean() for x in (frame["image"], bent[0])]
    assert errors[0] < errors[1] / 2
    assert frame["intrinsics"].tolist() == [110, 110, 96, 32]

    # These settings share their compiled programs with other tests.
    changes |= {"data.name": "footage", "data.follow_aspect": False}
    depth_motion.train(tiny(changes), tmp_path / "run")
    file.unlink()
    predict_files(depth_motion.load(tmp_path / "run"), clip, tmp_path / "out", Options())
    facts = json.loads((tmp_path / "out/v_depth.json").read_text())
    assert (facts["intrinsics"], facts["undistorted"]) == (pytest.approx([110, 110, 96, 32]), True)


def ruler():
    """A model of metres that judges by size: a white square of 1 m, through a known lens."""

    def predict(params, batch):
        white = batch["image"][0, 16:48, 48:80, 0] / 255  # The middle of its input.
        height, width = (white.sum(axis).max() for axis in (0, 1))
        return {"depth": (100 / width * np.ones((1, 8, 16))), "aspect": width / height}

    config = configure("supervised_folder", {"data.height": 64, "data.width": 128})
    return predictor_of(config, 999, "depth", "metres", {}, predict, lenses=[Lens((128, 256), 200)])


def square(size, side):
    picture = np.full((*size, 3), 0, np.uint8)
    picture[..., 2] = 99
    top, left = (size[0] - side) // 2, (size[1] - side) // 2
    picture[top : top + side, left : left + side] = 255
    return picture


def test_metres_are_corrected_for_another_lens_or_else_called_relative(tmp_path):
    model = ruler()
    for size, focal in (((128, 256), 200), ((64, 128), 200), ((256, 256), 400), ((64, 256), 200)):
        picture, camera = square(size, focal // 10), (focal, focal, size[1] / 2, size[0] / 2)
        assert model.depth(picture, camera) == pytest.approx(10, rel=0.03)
        assert model.units_of(picture, camera) == "metres"
        assert model.units_of(picture) == ("metres" if size == (128, 256) else "relative")
    path = save(tmp_path / "zoomed.png", square((64, 128), 20))
    for intrinsics, units in (("", "relative"), ("200,200,64,32", "metres")):
        predict_files(model, path, tmp_path / "out", options=Options(intrinsics=intrinsics))
        assert json.loads((tmp_path / "out/zoomed_depth.json").read_text())["units"] == units


def test_the_network_sees_square_pixels_whatever_the_pictures_shape():
    model = ruler()
    stretch = dataclasses.replace(
        model, function=lambda *x: {"depth": model.function(*x)["aspect"] * np.ones((1, 8, 16))}
    )
    for size in ((128, 256), (128, 170), (128, 72), (64, 256)):
        assert stretch.depth(square(size, 20)) == pytest.approx(1, rel=0.05)


def test_black_bars_change_neither_depth_nor_motion_and_stay_straight_in_3d(workdir):
    model, (image, following) = depth_motion.load(workdir), frames(2, size=(64, 128))
    plain = model.motion(image, following, (70, 70, 64, 32))
    for bars in (Bars(10, 10, 0, 0), Bars(0, 0, 24, 24)):
        boxed = bars.restore(image), bars.restore(following)
        np.testing.assert_array_equal(bars.crop(model.depth(boxed[0])), model.depth(image))
        result = model.motion(*boxed, (70, 70, 64 + bars.left, 32 + bars.top))
        np.testing.assert_array_equal(result["next_from_current"], plain["next_from_current"])
        eyes, expected = (
            np.hsplit(depth_motion.to_3d(x, model, "sbs", divergence=8), 2)
            for x in (boxed[0], image)
        )
        np.testing.assert_array_equal(eyes, [bars.restore(eye) for eye in expected])


def test_folders_of_one_name_keep_their_own_cameras(workdir):
    seen, model = [], depth_motion.load(workdir)

    def spy(params, batch):
        seen.append(batch.pop("video", [None])[0])
        return model.function(params, batch)

    own = dataclasses.replace(
        model, function=spy, videos=["data/wide/rgb", "data/tele/rgb", "a.mp4"]
    )
    for path in ("/moved/tele/rgb", "/x/data/wide/rgb", "other/rgb", "/elsewhere/a.mp4"):
        own.motion(*frames(2, size=(32, 64)), (37, 37, 32, 16), path)
    assert seen == [1, 0, None, 2]
