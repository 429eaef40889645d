import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

from depth_motion import UserError, to_3d
from depth_motion.inference.temporal_smoothing import LOOK_AHEAD, smooth_in_time
from depth_motion.ops.resize import resize
from depth_motion.ops.sampling import sample_rows
from depth_motion.rendering import dibr, formats, selection
from depth_motion.tasks.view import parallax
from depth_motion.tasks.view.scoring import view_errors
from tests.helpers import stereo_pair


def read_row(row, columns):
    return np.stack([np.interp(columns, np.arange(len(row)), channel) for channel in row.T], -1)


@pytest.mark.parametrize("shifts", [np.array([-2, 0, 3]), np.float32([-1.25, 0.5, 2.75])])
def test_selection_equals_the_sum_over_a_stack_and_has_the_right_gradients(shifts):
    rng = np.random.default_rng(0)
    left, planes = rng.random((2, 6, 10, 3), np.float32), rng.random((2, 3, 3, 5), np.float32)
    large = np.asarray(resize(planes.reshape(6, 3, 5), (6, 10))).reshape(2, 3, 6, 10)
    expected = np.zeros_like(left)
    for n, k, y in np.ndindex(2, 3, 6):
        expected[n, y] += large[n, k, y, :, None] * read_row(left[n, y], np.arange(10) + shifts[k])
    select = jax.jit(lambda left, planes: selection.select(left, planes, jnp.asarray(shifts), 3))
    np.testing.assert_allclose(select(left, planes), expected, atol=1e-5)
    check_grads(select, (left, planes), order=1, modes=["rev"], eps=0.1)


def test_selection_and_its_gradient_never_hold_the_stack():
    left, planes = jnp.zeros((1, 270, 480, 3)), jnp.zeros((1, 48, 20, 48))
    gradient = jax.grad(lambda p, x: jnp.square(selection.select(x, p, jnp.arange(48), 47)).sum())
    memory = jax.jit(gradient).lower(planes, left).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 8 * left.nbytes


def test_a_one_hot_disparity_shifts_1080p_stripes_exactly():
    stripes = np.broadcast_to(np.uint8(255 * (np.arange(1920) // 2 % 2))[:, None], (1080, 1920, 3))
    planes = np.zeros((1, 4, 16, 384), np.float32)
    planes[:, 3] = 1
    right = jax.jit(selection.select_bytes, static_argnums=3)(
        stripes, planes, 5 * np.arange(4.0), 15
    )
    np.testing.assert_array_equal(right[:, :-15], stripes[:, 15:])
    right, _ = jax.jit(dibr.render)(stripes, np.full((16, 384), 3, np.float32))
    np.testing.assert_array_equal(right[:, :-20], stripes[:, 15:-5])


def test_sampling_rows_of_bytes():
    rng = np.random.default_rng(0)
    image, x = rng.integers(256, size=(4, 9, 3), dtype=np.uint8), rng.uniform(-2, 11, (4, 9))
    expected = [read_row(row, columns) for row, columns in zip(image, x, strict=True)]
    np.testing.assert_allclose(sample_rows(image, x), expected, atol=1)


def test_dibr_lets_the_nearest_win_and_fills_from_the_background():
    image = np.broadcast_to(np.uint8(10 * np.arange(12))[:, None], (1, 12, 3))
    disparity = np.float32([[0, 0, 0, 0, 0, 3, 3, 3, 0, 0, 0, 0]])
    view, holes = dibr.render(image, disparity)
    assert (view[0, :, 0] // 10).tolist() == [0, 1, 5, 6, 7, 8, 8, 8, 8, 9, 10, 11]
    assert np.flatnonzero(holes).tolist() == [5, 6, 7]
    view, _ = dibr.render(image, disparity, -1.0)
    assert (view[0, :, 0] // 10).tolist() == [0, 1, 2, 3, 4, 4, 4, 4, 5, 6, 7, 11]
    view, holes = dibr.render(image, np.float32([[1] * 6 + [0] * 6]))
    assert (view[0, 4:7, 0].tolist(), holes.any()) == ([50, 55, 60], False)


def test_the_baselines_recover_a_true_pair():
    left, right, truth = stereo_pair(0, (32, 96), flat=True)
    overall, by_row = parallax.fit_shifts(left[None], right[None])
    assert {overall, *by_row} == {truth[0, 0]}
    for view in (parallax.shift(left, by_row), parallax.smoothed(left, truth)):
        np.testing.assert_array_equal(view[:, :-overall], right[:, :-overall])
    assert view_errors(left, left, left) == pytest.approx(
        {"mae": 0, "psnr": 108.13, "ssim": 1, "sharpness": 1}, abs=0.01
    )
    scores = view_errors(0 * left + 10, 0 * left, left)
    assert (scores["mae"], scores["psnr"], scores["sharpness"]) == pytest.approx(
        (10, 28.13, 0), abs=0.01
    )


def test_the_formats_put_each_eye_in_its_place():
    left, right = (np.full((4, 6, 3), colour, np.uint8) for colour in ((200, 100, 0), (0, 50, 250)))
    pair = left, right
    assert formats.side_by_side(pair, squeeze=True)[0, :, 0].tolist() == [200] * 3 + [0] * 3
    assert formats.top_bottom(pair)[:, 0, 0].tolist() == [200] * 4 + [0] * 4
    assert formats.interleave(pair, 1)[0, :, 0].tolist() == [200, 0] * 3
    mixes = {
        kind: formats.anaglyph(pair, kind)[0, 0].tolist()
        for kind in ("colour", "half_colour", "grey")
    }
    assert mixes == {"colour": [200, 50, 250], "half_colour": [119, 50, 250], "grey": [119, 58, 58]}
    # Red is 0.437 * 0.578 + 0.449 * 0.127 = 0.310 in linear light; green is 0.033; blue clips.
    np.testing.assert_allclose(formats.anaglyph(pair)[0, 0], [151, 51, 255], atol=1)
    views = [np.full((2, 2, 3), number, np.uint8) for number in range(6)]
    assert formats.quilt(views, 3)[::2, ::2, 0].tolist() == [[3, 4, 5], [0, 1, 2]]
    panel = formats.lenticular(views, pitch=4.1, slant=20, offset=1)
    for y, x, c in np.ndindex(panel.shape):
        assert panel[y, x, c] == int(
            6 * ((3 * x + c - 3 * y * np.tan(np.radians(20)) + 1) / 4.1 % 1)
        )


def test_divergence_and_convergence_set_each_eyes_shift():
    image, depth = stereo_pair(0, (40, 200))[0], np.ones((40, 200), np.float32)
    depth[:20] = 10
    left, right = np.split(to_3d(image, depth, "sbs", divergence=4, convergence=0.25), 2, 1)
    middle = slice(20, 180)
    for eye, sign in ((left, 1), (right, -1)):  # Near things move by 3 pixels and far ones by -1.
        np.testing.assert_array_equal(eye[30, middle], np.roll(image[30], 3 * sign, 0)[middle])
        np.testing.assert_array_equal(eye[5, middle], np.roll(image[5], -sign, 0)[middle])
    left, right = np.split(
        to_3d(image, depth, "sbs", divergence=4, convergence=0.25, eyes="right"), 2, 1
    )
    np.testing.assert_array_equal(left, image)
    np.testing.assert_array_equal(right[30, middle], np.roll(image[30], -6, 0)[middle])
    with pytest.raises(UserError, match="convergence is 2; it takes 0 to 1"):
        to_3d(image, depth, convergence=2)


def test_a_speck_leaves_the_background_alone_and_a_cut_starts_afresh():
    ramp = np.tile(np.linspace(1, 2, 32, dtype=np.float32), (24, 1))
    speck = ramp.copy()
    speck[0, 0] = 100
    maps, read = iter([ramp, ramp, speck, ramp] + [50 * ramp] * 40), []

    def frames():
        for time in range(44):
            read.append(time)
            yield np.full((24, 32, 3), 0 if time < 4 else 200, np.uint8), time, next(maps)

    for frame in smooth_in_time(frames()):
        assert read[-1] <= frame.label + LOOK_AHEAD
        np.testing.assert_allclose(frame.normalised[1:], ramp[1:] - 1, atol=1e-3)
    assert frame.label == 43
