"""The public functions, against the equations that docs/python.md gives for them."""

import re

import jax
import numpy as np
import pytest

from depth_motion import UserError
from depth_motion import functional as F
from tests.helpers import REPOSITORY

RNG = np.random.default_rng(0)
FIELD, OTHER = RNG.random((2, 1, 6, 8, 3), np.float32)
DEPTH, CAMERA, STILL = np.full((1, 6, 8), 10.0), np.array([[10.0, 10, 3.5, 2.5]]), np.eye(3)[None]
PLANES = np.ones((1, 1, 6, 8))


def test_the_losses_equal_their_equations():
    turn = np.array([[[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]])
    steady = np.broadcast_to([1.0, 0, 0], FIELD.shape)  # One pixel to the right.
    actual = jax.jit(
        lambda: [
            F.sqrt_sparsity(FIELD),
            F.group_smoothness(FIELD),
            F.rotation_cycle(turn, turn),
            F.translation_cycle(DEPTH, STILL, 1.5 * steady, -0.5 * steady, CAMERA),
            F.ssim(FIELD, OTHER)[0, 0, 0, 0],
        ]
    )()
    mean, a, b = FIELD.mean((1, 2)), FIELD[0, :3, :3, 0].ravel(), OTHER[0, :3, :3, 0].ravel()
    steps = np.hypot(np.diff(FIELD, axis=1)[:, :, 1:], np.diff(FIELD, axis=2)[:, 1:])
    level = (2 * a.mean() * b.mean() + 1e-4) / (a.mean() ** 2 + b.mean() ** 2 + 1e-4)
    structure = (2 * np.cov(a, b, bias=True)[0, 1] + 9e-4) / (a.var() + b.var() + 9e-4)
    in_view = 5 * 6 / 48
    expected = [np.mean(2 * mean * np.sqrt(1 + FIELD / mean)), steps.mean(), 1, in_view / 2.5]
    np.testing.assert_allclose(actual, [*expected, level * structure], rtol=1e-3)


def test_the_manuals_warp_moves_a_wall_by_its_disparity():
    manual, names = (REPOSITORY / "docs/python.md").read_text(), {"np": np}
    code = re.search(r"```python\n(from depth_motion import functional.*?)```", manual, re.S)[1]
    moved, error = jax.jit(lambda: exec(code, names) or (names["there"].x, names["error"]))()
    np.testing.assert_allclose(moved[0, 5, 2:], np.arange(46), atol=1e-4)
    assert error.shape == (1, 30, 46, 3)


def test_a_shift_beyond_the_reach_is_never_silently_shortened():
    with pytest.raises(UserError, match="shift of 3 is beyond select's reach of 1"):
        F.select(FIELD, PLANES, [3], 1)
    short, free = jax.jit(lambda x: [F.select(FIELD, PLANES, x, r) for r in (1, None)])(
        np.array([3])
    )
    assert np.isnan(short).all()
    np.testing.assert_allclose(free, FIELD[:, :, np.minimum(np.arange(8) + 3, 7)])


def test_depth_metrics_leave_out_unknown_pixels():
    true, predicted = np.array([[2, 4, 0, np.nan]]), np.array([[3.0, 6, 1, 1]])
    assert F.depth_metrics(predicted, true)["abs_rel"] == pytest.approx(0.5)
    assert F.depth_metrics(predicted, true, median_scaling=True)["rmse"] == pytest.approx(0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.sqrt_sparsity(FIELD[0]), r"`field` as float\[n, h, w, 3\], not float32\[6, 8"),
        (lambda: F.group_smoothness(FIELD.transpose(0, 3, 1, 2)), "group_smoothness takes"),
        (lambda: F.ssim(FIELD, OTHER[:, 1:]), r"`b` as .* beside `a` of float32\[1, 6, 8, 3\]"),
        (lambda: F.ssim(np.uint8(FIELD), FIELD), "not uint8"),
        (lambda: F.ssim(FIELD, OTHER, gaussian=True), "at least 11"),
        (lambda: F.rotation_cycle(STILL, np.eye(4)[None]), "`backward`"),
        (lambda: F.warp(DEPTH, STILL, FIELD[:, 1:], CAMERA), "`translation`"),
        (lambda: F.warp(DEPTH, STILL, FIELD, STILL), r"`intrinsics` as float\[n, 4\]"),
        (lambda: F.select(FIELD, PLANES, [1, 2]), "`shifts`"),
        (lambda: F.depth_metrics(DEPTH, DEPTH[0]), "`true`"),
        (lambda: F.depth_metrics(-DEPTH, DEPTH), "above 0"),
    ],
)
def test_a_wrong_argument_gets_a_message(call, message):
    with pytest.raises(UserError, match=message):
        call()
