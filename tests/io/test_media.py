"""Pictures and video as cameras and editors really write them."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from depth_motion import UserError
from depth_motion.io import encoding, files, images, media, video
from depth_motion.io.bars import Bars, find_bars
from depth_motion.io.media import Media
from tests.helpers import film, frames, lose_packet, save, stereo_pair

PICTURE = frames(1)[0]


def read(path):
    pictures, times = zip(*video.read_video(path), strict=True)
    return np.array(pictures, int), np.array(times)


@pytest.mark.parametrize(
    ("name", "factor", "dtype"),
    [("a.png", 4, "u2"), ("a.png", 16, "u2"), ("a.tif", 257, "u2"), ("a.tif", 1 / 255, "f4")],
)
@pytest.mark.parametrize("is_grey", [True, False])
def test_deep_pictures_read_as_their_8_bit_copies(tmp_path, name, factor, dtype, is_grey):
    bright, dark = (np.dstack([x[..., 0]] * 3) if is_grey else x for x in (PICTURE, PICTURE // 5))
    paths = tmp_path / name, tmp_path / f"dark_{name}"
    for path, picture in zip(paths, (bright, dark), strict=True):
        stored = picture[..., 0] if is_grey else picture[..., ::-1]
        cv2.imwrite(path, (stored * float(factor)).astype(dtype))
    np.testing.assert_array_equal(images.read_images(*paths), [bright, dark])
    clip = [read().image for read in Media(tmp_path, paths).readers()]
    np.testing.assert_array_equal(clip, [bright, dark])


def test_a_thermal_cameras_narrow_band_is_stretched(tmp_path):
    path = save(tmp_path / "a.png", np.uint16(7400 + np.arange(52))[None])
    assert images.read_image(path)[0, :, 0].tolist() == list(range(0, 256, 5))


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_every_display_matrix_is_obeyed(tmp_path, turns, mirrored):
    def tag(stream):
        stream.set_display_rotation(90 * turns, hflip=mirrored)

    shown = np.rot90(PICTURE, turns)
    pictures, _ = read(film(tmp_path / "v.mp4", [PICTURE] * 2, tag))
    assert abs(pictures[0] - (shown[:, ::-1] if mirrored else shown)).mean() < 5


def test_pixels_are_made_square(tmp_path):
    def tag(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    pictures, _ = read(film(tmp_path / "v.mp4", [cv2.resize(PICTURE, (96, 64))] * 2, tag))
    assert abs(pictures[0] - PICTURE).mean() < 8


def test_hdr_is_tone_mapped_and_its_copy_is_tagged_as_what_it_is(tmp_path):
    def tag(stream):
        codec = stream.codec_context
        codec.color_trc, codec.color_primaries, codec.colorspace = 16, 9, 9

    # In PQ, these are 5 and 1000 nits. Untreated, they would stay 64 and 192.
    greys = np.uint8([64, 192]).repeat(32)[None, :, None] * np.ones((32, 1, 3), np.uint8)
    (picture, _), _ = read(source := film(tmp_path / "pq.mp4", [greys] * 2, tag))
    assert picture[16, 8, 1] < 50 < 200 < picture[16, 56, 1]
    with encoding.write_video(tmp_path / "copy.mp4", source) as add:
        add(np.uint8(picture), 0)
    with av.open(tmp_path / "copy.mp4") as copy:
        codec = copy.streams.video[0].codec_context
        assert (codec.color_trc, codec.color_primaries, codec.colorspace) == (1, 1, 1)


def test_interlaced_video_loses_its_combs(tmp_path):
    wall = stereo_pair(0, (64, 200), flat=True)[0]
    woven = [wall[:, 12 * n : 12 * n + 96].copy() for n in range(6)]
    for n, frame in enumerate(woven):
        frame[1::2] = wall[1::2, 12 * n + 6 : 12 * n + 102]
    pictures, times = read(film(tmp_path / "v.ts", woven, options={"x264-params": "tff=1"}))
    combs = [abs(np.diff(np.array(x, int), 2, axis=1)).mean() for x in (pictures, woven)]
    assert combs[0] < combs[1] / 4
    np.testing.assert_allclose(np.diff(times), [0.1] * 5)


def test_a_clock_that_is_out_of_order_or_steps_back_advances_evenly(tmp_path):
    pictures = [PICTURE] * 12
    avi = film(tmp_path / "v.avi", pictures, options={"x264-params": "bframes=3:b-adapt=0"})
    (tmp_path / "twice.ts").write_bytes(2 * film(tmp_path / "v.ts", pictures).read_bytes())
    for path, count in ((avi, 12), (tmp_path / "twice.ts", 24)):
        np.testing.assert_allclose(np.diff(read(path)[1]), [0.1] * (count - 1))


def test_the_film_is_taken_and_not_its_cover(tmp_path):
    with av.open(tmp_path / "v.mkv", "w") as container:
        cover = container.add_stream("mjpeg", 10, width=640, height=480, pix_fmt="yuvj420p")
        stream = container.add_stream("libx264", 10, width=192, height=64)
        container.metadata["title"] = "caf?"
        container.mux([*cover.encode(av.VideoFrame(640, 480, "yuvj420p")), *cover.encode()])
        for picture in frames(6):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode())
    latin = (tmp_path / "v.mkv").read_bytes().replace(b"caf?", b"caf\xe9")
    (tmp_path / "v.mkv").write_bytes(latin)
    assert read(tmp_path / "v.mkv")[0].shape == (6, 64, 192, 3)


def test_frames_from_a_lost_packet_to_the_next_key_frame_are_marked(tmp_path):
    damaged = set()
    assert len(list(video.read_video(lose_packet(tmp_path / "v.ts"), damaged))) == 12
    assert {6, 7} <= damaged <= {4, 5, 6, 7}


def test_a_file_is_what_it_holds_and_the_rest_are_named(tmp_path, caplog):
    first, *others = map(Image.fromarray, frames(3))
    for name in ("a.heic", "b.avif", "c.jfif"):
        first.save(tmp_path / name, quality=95)
    first.save(tmp_path / "d.gif", save_all=True, append_images=others, duration=100)
    first.save(tmp_path / "e", format="PNG")
    for name in ("f.3gp", "g.flv", "h.m2ts"):
        film(tmp_path / name, frames(3))
    film(tmp_path / "i.wmv", frames(3), codec="wmv2")
    film(tmp_path / "j.mp4", frames(3)).rename(tmp_path / "j.dat")
    save(tmp_path / "notes.txt", "Filmed on Monday.\n" * 200)
    save(tmp_path / "list.ffconcat", "ffconcat version 1.0\nfile g.flv\n")
    clips = {path.stem: [r() for r in Media.of(path).readers()] for path in media.listing(tmp_path)}
    assert {name: len(own) for name, own in clips.items()} == dict.fromkeys(
        "abce", 1
    ) | dict.fromkeys("dfghij", 3)
    assert all(abs(np.int16(own[0].image) - PICTURE).mean() < 12 for own in clips.values())
    assert "Skipping 2 of the files" in caplog.text and "list.ffconcat, notes.txt" in caplog.text


@pytest.mark.parametrize(
    "names", ["100.0 100.05 100.1 100.15", "0.25 0.5 0.75 1.0", "take1.9 take1.10 take1.11 take2.1"]
)
def test_names_are_ordered_by_value(tmp_path, names):
    for name in names.split():
        (tmp_path / f"{name}.jpg").touch()
    assert [path.stem for path in files.list_files(tmp_path)] == names.split()


def test_times_come_from_names_that_have_them(tmp_path):
    def times(names):
        return media.times_from_names([tmp_path / f"{name}.png" for name in names.split()])

    assert times("1600000000.25 1600000000.5") == [1600000000.25, 1600000000.5]
    assert times("cam_1403636579750000000 cam_1403636580000000000") == [1403636579.75, 1403636580]
    assert times("0000000007 0000000008") == times("a1.9 a1.10") == [0, 0.1]


def test_bars_are_found_but_darkness_is_not_taken_for_them(tmp_path):
    for bars in (Bars(8, 8, 0, 0), Bars(0, 0, 30, 30), Bars(6, 7, 20, 20), Bars()):
        assert find_bars([bars.restore(PICTURE)]) == bars
    disc = cv2.circle(np.zeros_like(PICTURE), (96, 32), 20, (255, 255, 255), -1)
    for picture in (disc, Bars(20, 3, 0, 0).restore(PICTURE), 0 * PICTURE):
        assert find_bars([picture]) == Bars()
    boxed = [Bars(8, 8, 0, 0).restore(frame) for frame in frames(8)]
    assert Media(film(tmp_path / "fade.mp4", [0 * boxed[0], *boxed])).bars == Bars(8, 8, 0, 0)
    assert (
        Media(film(tmp_path / "title.mp4", [boxed[0], *frames(8, size=(80, 192))])).bars == Bars()
    )


def test_a_list_in_utf_16_is_named(tmp_path):
    (tmp_path / "train.txt").write_text("drive 1", "utf-16")
    with pytest.raises(UserError, match=r"train\.txt is UTF-16"):
        files.read_lines(tmp_path / "train.txt")
