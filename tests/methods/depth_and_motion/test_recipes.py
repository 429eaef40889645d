"""What is particular to the default recipe and to the paper's."""

import dataclasses
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from depth_motion import methods
from depth_motion.data.readers import raycast
from depth_motion.geometry import two_view
from depth_motion.geometry.ground import fit_ground
from depth_motion.methods.contract import STATISTICS, collapse
from depth_motion.methods.depth_and_motion import common
from depth_motion.methods.depth_and_motion.paper import assisted_start
from depth_motion.methods.depth_and_motion.paper.loss import (
    FLOORS,
    Outputs,
    compare,
    signs_of_learning,
)
from depth_motion.methods.depth_and_motion.recipe.forward import Clip, forward
from depth_motion.methods.depth_and_motion.recipe.metres import scale_terms
from depth_motion.methods.depth_and_motion.recipe.networks import DepthPrediction
from depth_motion.ops.resize import average_pool
from tests import noisy
from tests.helpers import SIZE, configure, frames, tiny

KEY = jax.random.key(0)
SMALL_PAPER = {
    "data.scenes": 2,
    "model.encoder.width": 2,
    "model.motion_width": 1,
    "loss.levels": 1,
}


@pytest.mark.parametrize(("log_unit", "push"), [(-2.5, -1), (-1.5, 0), (0, 0), (1.5, 0), (2.5, 1)])
def test_relative_depth_is_free_in_scale_until_the_head_nears_saturation(log_unit, push):
    metres = tiny().metres

    def penalty(log_unit):
        prediction = DepthPrediction(None, 10 * jax.numpy.exp(log_unit), None, None)
        return scale_terms(SimpleNamespace(prediction=prediction), {}, None, metres)["scale"]

    assert jax.grad(penalty)(np.float32(log_unit)) == pytest.approx(push, abs=1e-5)


def test_each_frame_gets_the_cameras_motion_to_each_of_its_neighbours():
    rng, poses = np.random.default_rng(0), np.tile(np.eye(4), (8, 1, 1))  # Camera from world.
    poses[:, :3, :3] = Rotation.from_rotvec(rng.normal(size=(8, 3))).as_matrix()
    poses[:, :3, 3] = rng.normal(size=(8, 3))

    def pictures(times):
        """Each is as bright as its time."""
        return np.uint8(times)[..., None, None, None] * np.ones((8, 8, 3), np.uint8)

    def times(pictures):
        return np.rint(255 * np.asarray(pictures)[..., 0, 0]).astype(int)

    def camera_motion(earlier, later):
        assert (times(later) - times(earlier) == 1).all()
        steps = poses[times(later)] @ np.linalg.inv(poses[times(earlier)])
        return (steps[:, :3, :3], steps[:, :3, 3]), np.zeros((len(steps), 1))

    networks = SimpleNamespace(
        config=tiny(),
        predict_depth=lambda *_: DepthPrediction(np.ones((4, 2, 2)), None, None, None),
        camera_motion=camera_motion,
        intrinsics=lambda guess, *_: guess,
    )
    batch = {"pair": pictures([[1, 2], [5, 6]]), "outer": pictures([[0, 3], [4, 7]])}
    batch |= {"has_outer": np.array([[True, False], [True, True]]), "intrinsics": np.ones((2, 4))}
    unknown = two_view.unmeasured((2, 2))._asdict()  # So the network stands in.
    batch |= {key: np.broadcast_to(x, (2, 2, 2, *x.shape)) for key, x in unknown.items()}
    clip = forward(networks, batch | {"video": None, "flipped": None})

    own, neighbours = (times(x[..., 0]) for x in clip.views(1)[:2])
    assert (own.tolist(), neighbours.tolist()) == ([1, 5, 2, 6], [[2, 6, 1, 5], [0, 4, 3, 7]])
    np.testing.assert_array_equal(clip.exists, neighbours != 3)
    np.testing.assert_array_equal(clip.directions, neighbours - own)
    expected = poses[neighbours] @ np.linalg.inv(poses[own])
    np.testing.assert_allclose(clip.rotations, expected[..., :3, :3], atol=1e-5)
    np.testing.assert_allclose(clip.translations, expected[..., :3, 3], atol=1e-5)


@pytest.mark.parametrize("source", ["speed", "camera_height", "stereo"])
def test_each_source_of_metres_is_best_satisfied_at_the_true_scale(source):
    street = raycast.random_street(0)
    left, depth = raycast.render_image(street, 0, SIZE), raycast.render_truth(street, 0, SIZE)[0]
    inverse = np.float32([1 / np.where(depth > 0, depth, 1e3)] * 2)
    unit, intrinsics = 1 / inverse.mean(), np.stack([raycast.street_intrinsics(SIZE)] * 2)
    right = raycast.render_image(dataclasses.replace(street, baseline=0.5), 0, SIZE)
    batch = {
        "travel": np.float32([0.7]),
        "baseline": np.float32([0.5]),
        "stereo": np.array([[right] * 2]),
    }
    pyramid = {f: average_pool(np.float32([left / 255] * 4), f) for f in (1, 2, 8)}
    translations = np.broadcast_to(np.float32([0, 0, 0.7 / unit]), (2, 2, 3))
    metres = configure("demo", {"metres.source": source}).metres

    @jax.jit
    def error(factor):
        prediction = DepthPrediction(inverse * unit, factor * np.full(2, unit), None, None)
        rotations = np.zeros((2, 2, 3, 3))
        clip = Clip(pyramid, None, intrinsics, prediction, rotations, translations, *[None] * 4)
        ground = fit_ground(jax.numpy.asarray(prediction.inverse_depth), intrinsics)
        return sum(scale_terms(clip, batch, ground, metres).values())

    assert error(1.0) < min(error(0.8), error(1.25))


def test_the_papers_start_is_assisted_and_then_its_model_is_the_published_one():
    method = methods.build(configure("demo_paper", SMALL_PAPER | {"train.assisted_steps": 4}))
    published = noisy.params_of(method) | assisted_start.state(0)
    a, b = np.array(frames(2, size=(32, 96)))
    batch = {
        "image": np.stack([a, b]),
        "next_image": np.stack([b, a]),
        "intrinsics": np.ones((2, 4)),
    }
    predict = jax.jit(lambda params: method.predict(params, batch)["next_from_current"][:, :3, 3])

    params, weights = method.adapt(published, None), []
    there, back = predict(params)
    assert abs(there).max() > 0
    np.testing.assert_allclose(there, -back, rtol=1e-3)
    for _ in range(6):
        weights.append(float(assisted_start.weight(params)))
        params |= {STATISTICS: assisted_start.advance(params)}
    assert weights == [1, 1, 1, 0.5, 0, 0]
    np.testing.assert_array_equal(predict(params), predict(published))
    assert not np.allclose(*predict(published) * np.array([[1], [-1]]), rtol=0.1, atol=0)


@pytest.mark.parametrize(
    ("fault", "noticed"),
    [("none", None), ("strip", "depth_spread"), ("still", "warp_gain"), ("backwards", "warp_gain")],
)
def test_the_guard_knows_each_end_of_a_bad_start(fault, noticed):
    street = raycast.random_street(0)
    images = np.float32([raycast.render_image(street, time, SIZE) for time in (0, 1)]) / 255
    depth = np.float32([raycast.render_truth(street, time, SIZE)[0] for time in (0, 1)])
    depth = np.where(depth > 0, depth, 100)
    if fault == "strip":
        depth = np.where(np.arange(SIZE[0])[:, None] < 56, 10, 100 + 0 * depth)
    travel = {"still": 0, "backwards": -street.speed}.get(fault, street.speed)
    scene = Outputs(
        images, depth, np.zeros((2, 3)), np.float32([[0, 0, -travel], [0, 0, travel]]),
        np.zeros_like(images), np.stack([raycast.street_intrinsics(SIZE)] * 2),
    )  # fmt: skip
    warp, warped, _ = compare(scene)
    health = common.diagnostics(depth, warp, scene.intrinsics)
    assert collapse(health, common.FLOORS) is None
    problem = collapse(health | signs_of_learning(scene, warp, warped), FLOORS)
    assert (problem and problem.split()[3]) == noticed
