"""Every config and variant, held to the contract."""

import jax
import numpy as np
import pytest

from depth_motion import methods
from depth_motion.data import datasets, pipeline, raycast
from depth_motion.geometry.ground import fit_ground
from depth_motion.methods.depth_and_motion.recipe.clip import Clip
from depth_motion.methods.depth_and_motion.recipe.metres import scale_terms
from depth_motion.methods.depth_and_motion.recipe.networks import Structure
from depth_motion.ops.resize import average_pool
from tests.helpers import REPOSITORY, SIZE, configure, tiny

KEY = jax.random.key(0)
CONFIGS = sorted({path.stem for path in REPOSITORY.glob("configs/*.py")} - {"__init__", "base"})
SMALL_PAPER = {
    "data.scenes": 2,
    "model.encoder.width": 2,
    "model.motion_width": 1,
    "loss.levels": 1,
}
VARIANTS = [
    ("kitti", {"metres.source": "stereo", "model.dtype": "bfloat16"}),
    (
        "kitti",
        {"model.intrinsics": "learned", "model.encoder.kind": "resnet18", "loss.sparsity": "l1"},
    ),
    ("kitti", {"metres.source": "speed", "model.object_motion": False, "model.output_stride": 1}),
    ("kitti_paper", {"model.depth_input": False, "loss.sparsity": "l1", "model.dtype": "bfloat16"}),
    (
        "kitti_paper",
        {"model.reflect_padding": True, "model.intrinsics": "learned", "loss.levels": 2},
    ),
]


class RightCamera(raycast.Street):
    def world_from_camera(self, time):
        pose = super().world_from_camera(time)
        pose[:, 3] = pose @ [0.5, 0, 0, 1]
        return pose


def real_batch(method, config):
    examples = method.examples(datasets.open_frames(config.data, "train", method.fields))
    return next(pipeline.batches(examples, 2, seed=0))


@pytest.mark.parametrize(("name", "changes"), [(name, {}) for name in CONFIGS] + VARIANTS, ids=str)
def test_shapes_agree_from_example_to_prediction(name, changes):
    config = configure(name, changes)
    method = methods.build(config)

    def run(batch):
        params = method.init(KEY, 1)
        loss = method.loss(params, method.encode(params, batch), jax.random.split(KEY, 1), 0.5)
        frames = {"image": batch["pair"][:, 0], "next_image": batch["pair"][:, 1]}
        return loss, method.predict(params, frames | {"intrinsics": batch["intrinsics"]})

    loss, prediction = jax.eval_shape(run, jax.tree.map(lambda x: x[None], method.blank_example))
    assert {(term.shape, str(term.dtype)) for term in loss.terms.values()} == {((), "float32")}
    assert method.floors.keys() <= loss.diagnostics.keys()
    assert {str(value.dtype) for value in prediction.values()} == {"float32"}
    assert prediction["next_from_current"].shape == (1, 4, 4)
    assert (
        prediction["depth"].shape[2] * config.data.height
        == prediction["depth"].shape[1] * config.data.width
    )


def test_the_papers_samples_are_independent_and_masks_confine_motion():
    changes = SMALL_PAPER | {"model.use_masks": True, "model.intrinsics": "per_video"}
    config = configure("demo_paper", changes | {"model.mask_dilation": 1})
    method = methods.build(config)
    params, batch = jax.jit(method.init, static_argnums=1)(KEY, 1), real_batch(method, config)
    batch["mask"] = np.zeros_like(batch["mask"])
    batch["mask"][:, :, 10:20, 10:30] = True
    snapshot = jax.jit(
        lambda batch: method.loss(params, batch, jax.random.split(KEY), 1.0).snapshot
    )

    first = snapshot(batch)
    batch["pair"][1] = 255 - batch["pair"][1]
    jax.tree.map(np.testing.assert_array_equal, first, snapshot(batch))
    moving = np.array(first["object_motion"]).any(-1)
    assert moving[9:21, 9:31].sum() == moving.sum() > 0


def test_the_recipes_gradients_are_finite_on_black_frames_that_do_not_move():
    method = methods.build(
        tiny({"metres.source": "camera_height", "model.intrinsics": "per_video"})
    )
    batch = jax.tree.map(lambda x: x[None], method.blank_example)

    @jax.jit
    def gradients():
        params = method.init(KEY, 1)
        return jax.grad(lambda p: sum(method.loss(p, batch, None, 0.9).terms.values()))(params)

    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients()))


@pytest.mark.parametrize("source", ["speed", "camera_height", "stereo"])
def test_each_source_of_metres_is_best_satisfied_at_the_true_scale(source):
    street = raycast.random_street(0)
    left, depth = raycast.render_image(street, 0, SIZE), raycast.render_truth(street, 0, SIZE)[0]
    inverse = np.float32([1 / np.where(depth > 0, depth, 1e3)] * 2)
    unit, intrinsics = 1 / inverse.mean(), np.stack([raycast.street_intrinsics(SIZE)] * 2)
    right = raycast.render_image(RightCamera(street.boxes, street.speed, street.phase), 0, SIZE)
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
        structure = Structure(inverse * unit, factor * np.full(2, unit), None, None)
        rotations = np.zeros((2, 2, 3, 3))
        clip = Clip(pyramid, None, intrinsics, structure, rotations, translations)
        ground = fit_ground(structure.inverse_depth, intrinsics)
        return sum(scale_terms(clip, batch, ground, metres).values())

    assert error(1.0) < min(error(0.8), error(1.25))
