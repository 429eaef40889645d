"""The original implementation's values and gradients, through what training calls."""

import jax
import numpy as np
import pytest

from depth_motion import get_config
from depth_motion.geometry.rigid import rotation_from_angles
from depth_motion.methods.depth_and_motion import common
from depth_motion.methods.depth_and_motion.paper import loss as paper_loss
from depth_motion.ops.sampling import sample_bilinear
from tests.helpers import FIXTURES

GOLDEN = dict(np.load(FIXTURES / "golden.npz"))
INPUTS = {
    key: GOLDEN[key] for key in ("depth", "rotation", "translation", "residual", "intrinsics")
}
WEIGHTS = get_config("kitti_paper").loss.weights


def assert_golden(actual, key, tolerance=1e-4):
    expected = GOLDEN[key]
    actual = np.reshape(actual, expected.shape)
    if expected.dtype == bool:
        np.testing.assert_array_equal(actual, expected)
    else:
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * abs(expected).max())


def scene(inputs):
    arrays = [GOLDEN["rgb"], *(inputs[k] for k in ("depth", "rotation", "translation", "residual"))]
    frames = [array.reshape(-1, *array.shape[2:]) for array in arrays]
    return paper_loss.Outputs(*frames, common.twice(inputs["intrinsics"]))


def total(inputs, weights):
    return sum(common.weighted(paper_loss.loss_terms(scene(inputs)), weights).values())


def test_golden_rotation():
    assert_golden(rotation_from_angles(GOLDEN["angles"]), "angles_matrix")


def test_golden_sampling():
    sampled = sample_bilinear(GOLDEN["rgb"][0], GOLDEN["sample_x"], GOLDEN["sample_y"])
    assert_golden(sampled, "sample_out")


def test_golden_warp():
    warp, warped, seen = jax.jit(paper_loss.compare)(scene(INPUTS))
    assert_golden(warp.x, "warp_x")
    assert_golden(warp.y, "warp_y")
    assert_golden(warp.depth, "warp_depth")
    assert_golden(warp.in_view, "warp_mask")
    assert_golden(warped, "resampled_rgb")
    assert_golden(seen.other_depth, "resampled_depth")
    assert_golden(seen.visible, "visible_mask")
    assert_golden(seen.ssim_weight, "ssim_weight")


def test_golden_losses():
    terms = jax.jit(paper_loss.loss_terms)(scene(INPUTS))
    assert {f"loss_{name}" for name in terms} == {key for key in GOLDEN if key.startswith("loss_")}
    for name, value in terms.items():
        assert_golden(value, f"loss_{name}")


@pytest.mark.parametrize("suffix", ["", "_unit"])
def test_golden_total_and_gradients(suffix):
    weights = dict.fromkeys(WEIGHTS, 1.0) if suffix else WEIGHTS
    value, gradients = jax.jit(jax.value_and_grad(lambda inputs: total(inputs, weights)))(INPUTS)
    assert_golden(value, f"total{suffix}")
    for name, gradient in gradients.items():
        assert_golden(gradient, f"grad{suffix}_{name}", 1e-3)


def test_golden_total_without_object_motion():
    inputs = INPUTS | {"residual": np.zeros_like(INPUTS["residual"])}
    assert_golden(jax.jit(lambda inputs: total(inputs, WEIGHTS))(inputs), "total_zero_residual")
