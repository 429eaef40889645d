"""Workdirs that earlier releases wrote, and programs exported from them."""

import json
import shutil
from functools import partial

import jax
import numpy as np
import pytest

import depth_motion
from depth_motion import cli, methods, settings
from depth_motion.data import datasets
from depth_motion.io import checkpoints, images
from depth_motion.methods.contract import BATCH_AXIS
from depth_motion.training import workdir as workdirs
from depth_motion.training.step import train_step
from tests import noisy
from tests.helpers import REPOSITORY, STORED, frames, tiny

LEFT, RIGHT = (images.read_image(STORED / f"{side}.png") for side in ("left", "right"))
FLOAT = {"model.dtype": "float32"}


def predict(model):
    if model.task == "disparity":
        return model.disparity(LEFT, RIGHT)["disparity"]
    return model.view_disparity(LEFT) if model.task == "view" else model.depth(LEFT)


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.iterdir() if path.is_dir()))
def test_a_stored_workdir_predicts_what_it_did(name):
    expected = np.load(STORED / name / "expected.npy")
    assert (
        np.mean(np.isclose(predict(depth_motion.load(STORED / name, FLOAT)), expected, 1e-3, 1e-2))
        > 0.99
    )


def test_a_workdir_from_before_the_newer_settings_resumes(tmp_path):
    shutil.copytree(REPOSITORY / "tests/fixtures/workdir_format_1", tmp_path / "run")
    assert "optimiser" not in checkpoints.read_model(tmp_path / "run")[0]["config"]["train"]
    loss = checkpoints.read_model(tmp_path / "run")[0]["config"]["loss"]
    for step in (5, 6):  # The second time, the record is today's.
        depth_motion.train(tiny({"train.num_steps": step}), tmp_path / "run")
        record, _ = checkpoints.read_model(tmp_path / "run")
        assert (record["step"], record["config"]["loss"]) == (step, loss)


def exported(workdir, folder, name, *flags):
    cli.main(["export", f"--workdir={workdir}", f"--output={folder}", *flags])
    assert json.loads((folder / f"{name}.json").read_text())["inputs"]
    return jax.export.deserialize(bytearray((folder / f"{name}.jax").read_bytes())).call


def test_exported_depth_and_motion_equal_the_native_ones(tmp_path):
    workdir, folder = noisy.write_workdir("demo", tmp_path / "run"), tmp_path / "out"
    pair, camera = frames(2, size=(67, 101)), np.float32([58, 60, 50, 33])
    actual = exported(workdir, folder, "motion", "--size=101x67")(*pair, camera)
    expected = depth_motion.load(workdir).motion(*pair, camera, measure=False)
    assert np.log(expected["depth"]).std() > 0.05
    assert abs(expected["next_from_current"][:3, 3]).max() > 0.01
    assert expected["object_motion"].std((0, 1)).max() > 1e-3
    for key, value in expected.items():
        np.testing.assert_allclose(actual[key], value, atol=1e-3 * abs(value).max(), err_msg=key)
    alone = jax.export.deserialize(bytearray((folder / "depth.jax").read_bytes())).call(pair[0])
    np.testing.assert_allclose(alone["depth"], expected["depth"], rtol=1e-3)


def test_exported_disparity_and_views_equal_the_native_ones(tmp_path):
    flags = ["--size=96x48", "--config.stereo.disparities=32"]
    actual = exported(STORED / "stereo_kitti", tmp_path, "disparity", *flags)(LEFT, RIGHT)
    model = depth_motion.load(STORED / "stereo_kitti", {"stereo.disparities": 32})
    expected = model.disparity(LEFT, RIGHT)
    assert expected["disparity"].std() > 1
    for key, value in expected.items():
        assert np.mean(np.isclose(actual[key], value, atol=0.01)) > 0.99, key

    workdir = noisy.write_workdir("view_synthesis_kitti:cpu", tmp_path / "run")
    (image,), model = frames(1, size=(83, 157)), depth_motion.load(workdir)
    actual = exported(workdir, tmp_path / "views", "right_view", "--size=157x83")(image)
    right, disparity = model.right_view(image), model.view_disparity(image)
    assert disparity.std() > 0.1
    assert abs(np.int16(right) - image).mean() > 3
    np.testing.assert_allclose(np.int16(actual["right"]), right, atol=1)
    np.testing.assert_allclose(actual["disparity"], disparity, atol=1e-3)


def test_a_paper_run_from_before_the_assisted_start_resumes_without_it(tmp_path):
    shutil.copytree(STORED / "demo_paper", tmp_path / "run")
    record, before = checkpoints.read_model(tmp_path / "run")
    changes = {"train.assisted_steps": 100, "data.root": "", "data.cache_dir": ""}
    config = settings.override(settings.from_json(record["config"]), changes)
    method = methods.build(config)
    with workdirs.opened(tmp_path / "run") as store:
        stored = datasets.open_frames(config.data, "train", method.fields)
        state, *_ = workdirs.Checkpointer(store, method, config, stored).start()
    # Tracing a step shows as much as a minute of compiling it would.
    step = jax.vmap(partial(train_step, method, config, state, progress=0.5), axis_name=BATCH_AXIS)
    after, *_ = jax.eval_shape(step, jax.tree.map(lambda x: x[None, None], method.blank_example))
    assert after.params.keys() == before.keys()
    assert after.health.keys() == method.floors.keys()
