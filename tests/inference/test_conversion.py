"""From files to files: 3D formats, and what a clip's motion gives."""

import json
from fractions import Fraction

import av
import jax
import numpy as np
import pytest
from av.video.reformatter import VideoReformatter

import depth_motion
from depth_motion import UserError, cli
from depth_motion.data.readers import raycast
from depth_motion.inference import conversion
from depth_motion.inference.outputs import predict_files
from depth_motion.io import images, video
from depth_motion.tasks.contract import Options
from depth_motion.tasks.motion import odometry
from depth_motion.viewing import Viewing
from tests.helpers import SIZE, STORED, film, frames, lose_packet, save, stereo_pair, true_step

BARS = np.uint8(191 * np.array(list(np.ndindex(2, 2, 2))))[None].repeat(16, 1).repeat(64, 0)
TIMES = [0, 40, 80, 200, 240, 500]  # Milliseconds.


@pytest.fixture(scope="module")
def model():
    return depth_motion.load(STORED / "view_synthesis_kitti")


def write_bars(path, sound, rate=8000):
    """BT.709 colour bars at an uneven rate, with a tone."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"crf": "1"})
        stream.codec_context.height, stream.codec_context.width = BARS.shape[:2]
        stream.codec_context.colorspace, stream.codec_context.time_base = 1, Fraction(1, 1000)
        track = container.add_stream(sound, rate=rate, layout="mono")
        for time in TIMES:
            frame = av.VideoFrame.from_ndarray(BARS)
            frame = VideoReformatter().reformat(frame, format="yuv420p", dst_colorspace="ITU709")
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        tone = av.AudioFrame.from_ndarray(
            np.int16(9000 * np.sin(np.arange(6000)))[None], layout="mono"
        )
        tone.sample_rate, tone.pts = rate, 0
        container.mux([*stream.encode(), *track.encode(tone), *track.encode()])
    return path


def contents(path):
    with av.open(str(path)) as container:
        decoded = list(container.decode(video=0))
        stream = container.streams.video[0]
        tags = stream.codec_context.colorspace, stream.codec_context.pix_fmt, stream.metadata
    with av.open(str(path)) as container:
        sound = [
            (round(float(p.pts * p.time_base), 2), bytes(p))
            for p in container.demux(audio=0)
            if p.size
        ]
    return decoded, sound, tags


@pytest.mark.parametrize(("suffix", "sound"), [(".mp4", "aac"), (".mkv", "pcm_s16le")])
def test_colour_timing_and_sound_survive_a_conversion(model, tmp_path, suffix, sound):
    source = write_bars(tmp_path / f"bars{suffix}", sound)
    predict_files(model, source, tmp_path / "out", options=Options(["half_sbs", "tb", "anaglyph"]))
    before, original_sound, _ = contents(source)
    after, copied_sound, (colorspace, _, tags) = contents(tmp_path / f"out/bars_TBF_fulltb{suffix}")
    assert [round(1000 * frame.time) for frame in after] == [round(1000 * f.time) for f in before]
    assert copied_sound == original_sound
    assert (len(after), colorspace) == (len(TIMES), 1)
    luma = [frame.to_ndarray()[32, 8::16].astype(int) for frame in (before[0], after[0])]
    np.testing.assert_allclose(
        luma[0], 16 + 219 / 255 * BARS[0, 8::16] @ [0.2126, 0.7152, 0.0722], atol=1
    )
    np.testing.assert_allclose(*luma, atol=2)
    image, _ = next(video.read_video(tmp_path / f"out/bars_TBF_fulltb{suffix}"))
    np.testing.assert_allclose(image[32, 8::16].astype(int), BARS[0, 8::16], atol=5)
    assert contents(tmp_path / f"out/bars_redcyan{suffix}")[2][1] == "yuv444p"
    half = contents(tmp_path / f"out/bars_LR{suffix}")[0][0]
    assert "STEREO3D" in [kind.name for kind in half.side_data]
    assert suffix == ".mp4" or tags["stereo_mode"] == "top_bottom"


def test_every_format_has_its_name_and_size(model, tmp_path):
    image = save(tmp_path / "a.png", frames(1, size=(67, 101))[0])
    viewing = Viewing(views=3, quilt_columns=3, quilt_rows=2, lens_pitch=4.5)
    options = Options([*conversion.FORMATS, "right"], viewing=viewing)
    predict_files(model, image, tmp_path / "out", options=options)
    sizes = {
        p.stem[2:]: np.divide(images.read_image(p).shape[:2], (67, 101)).tolist()
        for p in tmp_path.glob("out/*.png")
    }
    same = "LR TB redcyan rows columns view00 view01 view02 lenticular right disparity"
    assert sizes == {name: [1, 1] for name in same.split()} | {
        "LRF_Full_SBS": [1, 2],
        "RLF_cross": [1, 2],
        "RGBD": [1, 2],
        "TBF_fulltb": [2, 1],
        "qs3x2a1.507": [2, 3],
    }
    for path in tmp_path.glob("out/*.png"):  # Each would be replaced by converting "a" there.
        folder = save(tmp_path / path.stem / "a.png", frames(1, size=(67, 101))[0]).parent
        before = save(folder / path.name, BARS).read_bytes()
        with pytest.raises(UserError, match="is an input"):
            predict_files(model, folder, folder, options=options)
        assert (folder / path.name).read_bytes() == before


def test_any_depth_model_a_depth_file_and_the_selection_layer_make_3d(model, workdir, tmp_path):
    picture = frames(1)[0]
    image = save(tmp_path / "a.png", picture)
    cli.main(
        [
            "predict",
            f"--workdir={workdir}",
            f"--input={image}",
            f"--output={tmp_path}/1",
            "--formats=depth,sbs",
        ]
    )
    cli.main(["predict", f"--depth={tmp_path}/1", f"--input={image}", f"--output={tmp_path}/2"])
    from_model, from_file = (
        images.read_image(tmp_path / f"{n}/a_LRF_Full_SBS.png") for n in (1, 2)
    )
    assert (
        np.abs(np.int16(from_model) - from_file).mean()
        < np.abs(np.int16(from_model) - np.hstack([picture] * 2)).mean()
    )
    left, right = np.split(
        depth_motion.to_3d(picture, model, "sbs", renderer="selection", divergence=0), 2, 1
    )
    np.testing.assert_array_equal([left, right], [picture, picture])


def test_mixed_sizes_share_their_programs_and_padding_changes_nothing(model, caplog):
    pictures = [frames(1, size=(130 + 7 * n, 140 + 35 * n))[0] for n in range(4)]
    np.testing.assert_allclose(
        np.int16(model.right_view(pictures[0])), model.right_view(pictures[0], pad=False), atol=1
    )
    depth_motion.to_3d(pictures[0], model)
    with jax.log_compiles():
        for picture in pictures:
            assert (
                model.right_view(picture).shape
                == depth_motion.to_3d(picture, model).shape
                == picture.shape
            )
    assert "Compiling" not in caplog.text


def test_an_interrupted_conversion_leaves_nothing(model, tmp_path):
    calls = iter(range(35))

    class Interrupted(type(model)):
        def inverse_depth(self, image):
            if next(calls, None) is None:
                raise KeyboardInterrupt
            return super().inverse_depth(image)

    source = film(tmp_path / "v.mp4", frames(1) * 40)
    with pytest.raises(KeyboardInterrupt):
        predict_files(
            Interrupted(**vars(model)), source, tmp_path / "out", options=Options(["sbs"])
        )
    assert list((tmp_path / "out").iterdir()) == []


def test_a_clip_gives_motion_a_trajectory_clouds_and_16_bit_depth(workdir, tmp_path):
    for number, frame in enumerate(frames(3)):
        save(tmp_path / f"walk/{number}.png", frame)
    words = [f"--workdir={workdir}", f"--input={tmp_path}/walk", f"--output={tmp_path}/out"]
    cli.main(["predict", *words, "--sequence", "--frames", "--intrinsics=110,110,96,32"])
    out = tmp_path / "out"
    tum, kitti = (np.loadtxt(out / f"walk_trajectory_{name}.txt") for name in ("tum", "kitti"))
    assert (tum.shape, tum[0].tolist()) == ((3, 8), [0, 0, 0, 0, 0, 0, 0, 1])
    np.testing.assert_allclose(kitti[:, 3::4], tum[:, 1:4], atol=1e-6)
    assert json.loads((out / "walk_depth.json").read_text())["intrinsics"] == pytest.approx(
        [110, 110, 96, 32]
    )
    depth = np.load(out / "walk_frames/1_depth.npy")
    np.testing.assert_allclose(
        images.read_16_bits(out / "walk_frames/1_depth16.png") / 2048, depth, atol=0.002
    )
    assert np.load(out / "walk_frames/1_motion.npy").shape == (*SIZE, 3)
    header, body = (out / "walk_points.ply").read_bytes().split(b"end_header\n", 1)
    assert f"element vertex {len(body) // 15}\n".encode() in header
    assert [
        len(list(video.read_video(out / f"walk_{name}.mp4"))) for name in ("depth", "motion")
    ] == [3, 3]


def test_a_trajectory_keeps_one_scale_although_each_frame_has_its_own(workdir):
    street, camera = raycast.random_street(0), raycast.street_intrinsics(SIZE)

    def pair(time):
        step = true_step(street, time, time + 1)
        step[:3, 3] *= 1 + time
        depth = raycast.render_truth(street, time, SIZE)[0]
        depth = (1 + time) * np.where(depth > 0, depth, 500)
        result = {"depth": depth, "next_from_current": step, "object_motion": np.zeros(3)}
        return None, odometry.Pair(result | {"intrinsics": camera}, SIZE), time == 4

    tracked = [own for own, _ in odometry.chain(map(pair, range(5)), in_metres=False)]
    expected = np.linalg.inv(street.world_from_camera(0)) @ street.world_from_camera(4)
    np.testing.assert_allclose(tracked[-1].world_from_camera, expected, atol=0.06)


def test_sound_that_the_container_cannot_hold_is_encoded_without_loss(model, tmp_path):
    def samples(path):
        with av.open(str(path)) as container:
            return np.hstack([frame.to_ndarray() for frame in container.decode(audio=0)])

    source = write_bars(tmp_path / "v.m2ts", "pcm_bluray", 48_000)
    predict_files(model, source, tmp_path, options=Options(["sbs"]))
    np.testing.assert_array_equal(samples(tmp_path / "v_LRF_Full_SBS.mkv"), samples(source))


def test_a_sequence_keeps_its_frames_names_and_times(workdir, tmp_path):
    names = ["1600000000.25", "1600000000.3", "1600000000.375", "1600000000.5"]
    for name, frame in zip(names, frames(4), strict=True):
        save(tmp_path / f"rgb/{name}.png", "junk" if name == names[2] else frame)
    options = Options(frames=True, sequence=True, intrinsics="110,110,96,32")
    predict_files(depth_motion.load(workdir), tmp_path / "rgb", out := tmp_path / "out", options)
    del names[2]
    facts, times = json.loads((out / "rgb_depth.json").read_text()), list(map(float, names))
    assert (facts["frames"], facts["times"], len(facts["faults"])) == (names, times, 1)
    assert np.loadtxt(out / "rgb_trajectory_tum.txt")[:, 0].tolist() == times
    assert {p.name for p in out.glob("rgb_frames/*_depth.npy")} == {f"{n}_depth.npy" for n in names}
    shown = [time for _, time in video.read_video(out / "rgb_depth.mp4")]
    assert shown == pytest.approx([0, 0.05, 0.25], abs=1e-3)


def test_a_video_with_a_lost_packet_is_converted_and_says_so(model, tmp_path):
    predict_files(model, lose_packet(tmp_path / "v.ts"), tmp_path, options=Options(["sbs"]))
    assert len(list(video.read_video(tmp_path / "v_LRF_Full_SBS.mkv"))) == 12
    assert "frame 7 patched up" in str(json.loads((tmp_path / "v_3d.json").read_text())["faults"])


def test_an_8_bit_depth_picture_needs_its_convention(tmp_path):
    texture, near = stereo_pair(0, (96, 400), flat=True)[0], np.zeros((96, 400), np.uint8)
    near[32:64], near[64:] = 160, 255
    words = ["predict", f"--input={save(tmp_path / 'a.png', texture)}", "--divergence=4"]
    for white, values in (("near", near), ("far", 255 - near)):
        own = [
            *words,
            f"--depth={save(tmp_path / 'd.png', values)}",
            f"--output={tmp_path / white}",
        ]
        with pytest.raises(SystemExit, match="--white=near or --white=far"):
            cli.main(own)
        cli.main([*own, f"--white={white}"])
        left, right = np.hsplit(
            np.int16(images.read_image(tmp_path / white / "a_LRF_Full_SBS.png")), 2
        )
        errors = [
            abs(left - np.roll(right, d, 1))[16::32, 20:-20].sum((1, 2)) for d in range(-9, 10)
        ]
        assert (np.argmin(errors, 0) - 9).tolist() == [-8, 2, 8]


def test_a_cloud_keeps_a_far_wall():
    depth = np.where(np.arange(64) < 40, 0.8, 4) * np.ones((48, 1), np.float32)
    points, _ = depth_motion.point_cloud(np.zeros((48, 64, 3), np.uint8), depth, (60, 60, 32, 24))
    assert (points[:, 2] == 4).sum() >= 48 * 23
