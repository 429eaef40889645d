import numpy as np
import pytest
from PIL import Image

from depth_motion import UserError
from depth_motion.io import calibration, files, flow, images, pictures, video
from tests.helpers import film, frames, save

PICTURE = frames(1)[0]


def test_ordinary_pictures_read_as_the_clean_file(tmp_path):
    def reread(picture, **options):
        picture.save(tmp_path / "a.png", **options)
        return images.read_image(tmp_path / "a.png")

    clean, grey = Image.fromarray(PICTURE), PICTURE[..., 0]
    exif = Image.Exif()
    exif[0x0112] = 6  # Shown after a quarter turn clockwise.
    np.testing.assert_array_equal(reread(clean.convert("RGBA")), PICTURE)
    np.testing.assert_array_equal(reread(Image.fromarray(np.rot90(PICTURE)), exif=exif), PICTURE)
    np.testing.assert_array_equal(reread(clean.quantize()), clean.quantize().convert("RGB"))
    for stored in (grey, grey.astype(np.uint16) * 257):
        np.testing.assert_array_equal(reread(Image.fromarray(stored)), np.dstack([grey] * 3))


def test_bad_pictures_are_named(tmp_path, monkeypatch):
    whole = save(tmp_path / "whole.png", PICTURE)
    (tmp_path / "cut.png").write_bytes(whole.read_bytes()[:2000])
    save(tmp_path / "text.jpg", "hello")
    for name in ("cut.png", "text.jpg", "absent.png"):
        with pytest.raises(UserError, match=name):
            images.read_image(tmp_path / name)
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(UserError, match=r"whole\.png is 192x64, over the limit"):
        images.read_image(whole)


def test_floats_up_to_255_are_refused():
    with pytest.raises(UserError, match="must lie in 0-1"):
        images.as_rgb(np.float32(PICTURE))


def test_a_video_with_a_rotation_tag_reads_upright(tmp_path):
    path = film(
        tmp_path / "phone.mp4",
        [np.rot90(PICTURE)] * 3,
        lambda stream: stream.set_display_rotation(-90),
    )
    decoded = list(video.read_video(path))
    assert [time for _, time in decoded] == pytest.approx([0, 0.1, 0.2])
    assert abs(decoded[0][0].astype(int) - PICTURE).mean() < 5


def test_bad_videos_are_named(tmp_path):
    whole = film(tmp_path / "whole.mp4", frames(12)).read_bytes()
    (tmp_path / "cut.mp4").write_bytes(whole[: len(whole) * 2 // 3])
    save(tmp_path / "text.mp4", "hello")
    for name in ("cut.mp4", "text.mp4"):
        with pytest.raises(UserError, match=name):
            list(video.read_video(tmp_path / name))


def test_files_are_listed_in_numeric_order_without_hidden_ones(tmp_path):
    for name in ("100.png", "10.JPG", "2.jpeg", "1.png", "._1.png", "notes.txt"):
        (tmp_path / name).touch()
    names = [path.name for path in files.list_files(tmp_path, images.suffixes())]
    assert names == ["1.png", "2.jpeg", "10.JPG", "100.png"]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = save(tmp_path / "a.txt", "old")
    with pytest.raises(KeyboardInterrupt), files.replacing(path) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("a.txt", "old")]


@pytest.mark.parametrize(
    "text", ["R: 1 2\nT: 3 4", "\ufeffT : 3\t4 \r\n\r\nR: 1 2\r\n", "\n  T:3  4.0e0"]
)
def test_calibration_reads_the_same_however_it_is_saved(tmp_path, text):
    (tmp_path / "c.txt").write_bytes(text.encode())
    assert calibration.read_matrix(tmp_path / "c.txt", "T", (2,)).tolist() == [3, 4]


@pytest.mark.parametrize("text", ["R: 1 2", "T: 3", "T: 3 four", "T: 3 nan"])
def test_bad_calibration_is_named(tmp_path, text):
    with pytest.raises(UserError, match=r"c\.txt"):
        calibration.read_matrix(save(tmp_path / "c.txt", text), "T", (2,))


@pytest.mark.parametrize("speed", [0.0, 2.0])
def test_hue_is_direction_and_strength_is_speed_and_what_stands_still_is_left_alone(speed):
    right, away, left, towards, up = 2 * np.array(
        [(1, 0, 0), (0, 0, 1), (-1, 0, 0), (0, 0, -1), (0, -1, 0)]
    )
    motion = np.float32([[right, away, left, towards, up, right / 4, 0 * right]])
    image = np.zeros(motion.shape, np.uint8)
    image[0, -1] = 1, 2, 3
    assert pictures.colour_motion(motion, speed, image)[0].tolist() == [
        [191, 0, 0], [96, 191, 0], [0, 191, 191], [96, 0, 191], [191] * 3, [96, 0, 0], [1, 2, 3],
    ]  # fmt: skip


@pytest.mark.parametrize("size", [(64, 192), (1920, 1080), (1080, 1920)])
def test_the_key_fits_in_a_corner(size):
    rows, columns = np.nonzero(pictures.with_motion_key(np.ones((*size, 3), np.uint8))[..., 0] != 1)
    assert 12 <= rows.max() < size[0] / 3
    assert size[1] / 4 < columns.max() < size[1] - 1


def test_flow_is_kept_to_a_64th_of_a_pixel_in_kittis_channels(tmp_path):
    flow.write_flow(tmp_path / "f.png", np.float32([[[1.5, -511.99], [512, 0], [0, np.nan]]]))
    assert images.read_pixels(tmp_path / "f.png").tolist() == [[[32864, 1, 1], [0] * 3, [0] * 3]]
    expected = [[[1.5, -511.99], [np.nan] * 2, [np.nan] * 2]]
    np.testing.assert_allclose(flow.read_flow(tmp_path / "f.png"), expected, atol=1 / 128)
    with pytest.raises(UserError, match="16-bit colour"):
        flow.read_flow(save(tmp_path / "8.png", np.zeros((2, 2, 3), np.uint8)))


def test_unknown_disparity_is_drawn_as_zero_is():
    colours = pictures.colour_disparity(np.float32([[np.nan, -1, 0, 4, np.inf]]), 4)[0].tolist()
    assert colours == [[0, 0, 4]] * 3 + [[252, 253, 191]] * 2
