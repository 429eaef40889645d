import jax
import numpy as np
import pytest

from depth_motion.geometry.warp import Warp
from depth_motion.methods.depth_and_motion.losses import priors
from depth_motion.methods.depth_and_motion.losses.consistency import relative_depth_consistency
from depth_motion.methods.depth_and_motion.losses.motion_evidence import Evidence, evidence_loss
from depth_motion.methods.depth_and_motion.paper import loss as paper_loss


def scene(**changes):
    rng = np.random.default_rng(0)
    random = paper_loss.Outputs(
        image=rng.random((2, 16, 24, 3)),
        depth=rng.uniform(2, 5, (2, 16, 24)),
        angles=rng.normal(0, 0.01, (2, 3)),
        translation=rng.normal(0, 0.1, (2, 3)),
        residual=rng.normal(0, 0.05, (2, 16, 24, 3)),
        intrinsics=np.array([[20, 20, 11.5, 7.5]] * 2),
    )
    filled = {key: np.broadcast_to(x, getattr(random, key).shape) for key, x in changes.items()}
    return jax.tree.map(np.float32, random._replace(**filled))


@jax.jit
@jax.value_and_grad
def every_term(scene):
    return sum(paper_loss.loss_terms(scene).values())


@pytest.mark.parametrize(
    "changes",
    [
        {"angles": 0, "translation": 0, "residual": 0},
        {"translation": [0, 0, -10]},
        {"translation": [1e3, 0, 0]},
        {"depth": 3, "angles": 0, "translation": [0, 0, -3], "residual": 0},
        {"image": 0, "depth": 3},
    ],
    ids=["zero motion", "behind the camera", "empty masks", "in the camera's plane", "flat"],
)
def test_gradients_are_finite(changes):
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(every_term(scene(**changes))))


def test_shrinking_the_scene_leaves_the_scale_free_terms_alone():
    terms = jax.jit(paper_loss.loss_terms)
    plain, normalised = terms(scene()), terms(paper_loss.normalise_scale(scene()))
    assert paper_loss.normalise_scale(scene()).depth.mean() == pytest.approx(1)
    for name in plain.keys() - {"depth_consistency", "ssim"}:
        assert normalised[name] == pytest.approx(float(plain[name]), rel=1e-3), name


def test_each_level_counts_half_as_much():
    constant = scene(residual=0.1, translation=0)
    one, three = (jax.jit(paper_loss.loss_terms, static_argnums=1)(constant, n) for n in (1, 3))
    assert three["motion_sparsity"] == pytest.approx(1.75 * float(one["motion_sparsity"]), rel=1e-5)
    assert three["depth_variance"] == pytest.approx(float(one["depth_variance"]))


def test_only_the_root_penalty_prefers_a_few_fast_pixels_to_many_slow_ones():
    spread, packed = np.full((1, 10, 10, 3), 0.1), np.zeros((1, 10, 10, 3))
    packed[:, 0] = 1
    np.testing.assert_allclose([priors.sparsity(x, "l1") for x in (packed, spread)], 0.1, 1e-5)
    assert priors.sparsity(packed, "sqrt") < 0.9 * priors.sparsity(spread, "sqrt")


def test_wrapping_around_ties_opposite_borders():
    ramp = np.broadcast_to(np.arange(4.0)[:, None], (1, 4, 4, 3))
    assert priors.group_smoothness(ramp) == pytest.approx(1)
    assert priors.group_smoothness(ramp, wrap_around=True) == pytest.approx(1.5)


def test_upright_pulls_a_moving_pixel_towards_the_one_below_and_not_the_reverse():
    gradient = jax.grad(priors.upright)(
        np.float32([[[0.1], [0.1], [1]]]), np.float32([[[0], [1], [0]]])
    )
    assert np.sign(gradient).ravel().tolist() == [0, -1, 0]


def test_the_evidence_loss_equals_a_loop_over_cells():
    rng, shape = np.random.default_rng(0), (2, 3, 4)
    strength, sideways = rng.uniform(-1, 1, shape), rng.choice([-0.5, 0, 0.25], shape)
    logit, velocity = rng.normal(0, 2, shape), rng.normal(size=(*shape, 3))
    costs = []
    for cell in np.ndindex(shape):
        chance, cost = 1 / (1 + np.exp(-logit[cell])), 0.01 * np.mean(velocity[cell] ** 2)
        if strength[cell] > 0:
            miss = np.mean((velocity[cell] - [sideways[cell], 0, 0]) ** 2)
            costs.append(cost + 3 * strength[cell] * (miss - np.log(chance)))
        else:
            costs.append(cost + strength[cell] * np.log(1 - chance))
    actual = jax.jit(evidence_loss)(Evidence(strength, sideways), logit, velocity, 3.0)
    assert actual == pytest.approx(np.mean(costs), rel=1e-5)


def test_relative_depth_consistency_equals_a_loop_over_pixels_and_teaches_only_depth():
    rng, shape = np.random.default_rng(0), (2, 5, 7)
    depth, other, moved = rng.uniform(2, 6, (3, *shape))
    other[1] *= 10
    x, y, in_view = rng.uniform(0, 6, shape), rng.uniform(0, 4, shape), rng.random(shape) < 0.7
    total = 0
    for frame in range(2):
        logs = []
        for pixel in zip(*np.nonzero(in_view[frame]), strict=True):
            row = [np.interp(x[frame][pixel], range(7), values) for values in other[frame]]
            logs.append(np.log(np.interp(y[frame][pixel], range(5), row) / moved[frame][pixel]))
        total += np.abs(np.array(logs) - sum(logs) / (len(logs) + 1)).sum()

    def term(depth, other, x, y, moved):
        return relative_depth_consistency(depth, other, Warp(x, y, moved, in_view))

    both = jax.jit(jax.value_and_grad(term, range(5)))
    value, (own, *others) = both(depth, other, x, y, moved)
    assert value == pytest.approx(total / depth.size, rel=1e-5)
    np.testing.assert_array_equal(own != 0, in_view)
    assert not np.any(others)
