"""Every method with weights of noise, against what release 0.3.0 computed from the same."""

import jax
import numpy as np
import pytest

import depth_motion
from tests import noisy


@pytest.mark.parametrize("name", noisy.PREDICTING)
def test_predictions_are_as_recorded(name, tmp_path):
    model = depth_motion.load(noisy.write_workdir(name, tmp_path))
    actual, expected = noisy.predictions(model), noisy.recorded(name, "predictions")
    assert actual.keys() == expected.keys()
    for key, value in expected.items():
        assert (actual[key].shape, actual[key].dtype) == (value.shape, value.dtype), key
        wanted = np.float64(value)
        spread = wanted.std((0, 1)).max() if wanted.ndim == 3 else wanted.std()
        assert spread > max(0.02 * abs(wanted).mean(), 1e-3), key
        wrong = ~(abs(actual[key] - wanted) <= (1 if value.dtype == np.uint8 else 2e-3 * spread))
        # Rounding may tip a matcher's choice, or a mask, at a few pixels.
        may_tip = model.task == "disparity" or key == "object_motion"
        assert wrong.mean() <= 0.005 * may_tip, key


@pytest.mark.parametrize("name", noisy.TRAINED)
def test_losses_and_gradients_are_as_recorded(name):
    actual = noisy.training(name)
    terms, diagnostics = (noisy.recorded(name, kind) for kind in ("terms", "diagnostics"))
    assert min(terms.values()) > 1e-6
    assert actual["terms"] == pytest.approx(terms, rel=5e-4)
    assert {key: actual["diagnostics"][key] for key in diagnostics} == pytest.approx(
        diagnostics, rel=5e-4
    )
    # With other CPU instructions, rounding alone moves these two's gradients by 0.004 and 0.04.
    share = {"kitti_paper": 0.02, "supervised_nyu_paper": 0.1}.get(name, 0.005)
    for kind in ("gradients", "statistics"):
        expected = noisy.recorded(name, kind)
        assert actual[kind].keys() == expected.keys()
        for path, summary in expected.items():
            assert summary[0] > 1e-7, path
            np.testing.assert_allclose(
                actual[kind][path], summary, atol=share * summary[0], err_msg=path
            )


def test_the_recipes_gradients_are_finite_on_black_frames_that_do_not_move():
    batch = noisy.batch("kitti:cpu")
    batch["pair"][:] = batch["outer"][:] = 0
    _, gradients = noisy.loss_and_gradients("kitti:cpu")(batch)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))


def test_the_papers_samples_are_independent_and_masks_confine_motion():
    batch, run = noisy.batch("kitti_paper"), noisy.loss_and_gradients("kitti_paper")
    batch["mask"][:] = False
    batch["mask"][:, :, 10:40, 10:60] = True
    first = run(batch)[0].snapshot
    batch["pair"][1] = 255 - batch["pair"][1]
    np.testing.assert_equal(run(batch)[0].snapshot, first)
    moving = first["object_motion"].any(-1)
    assert moving[9:41, 9:61].sum() == moving.sum() > moving[10:40, 10:60].sum() > 0
