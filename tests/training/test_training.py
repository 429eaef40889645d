import dataclasses
import itertools
import json
import shutil
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import depth_motion
from depth_motion import UserError, methods
from depth_motion.data import datasets
from depth_motion.data.readers import raycast
from depth_motion.io import checkpoints
from depth_motion.methods.contract import Loss
from depth_motion.training import clock, echo, starting
from depth_motion.training import workdir as workdirs
from tests import helpers
from tests.helpers import TINY, configure, frames, save, tiny


def stored(folder):
    store = checkpoints.manager(folder)
    return {item: checkpoints.read_tree(store, item) for item in ("params", "training")}


@pytest.fixture
def toy(monkeypatch):
    """Registers a method of one parameter, whose loss and contrast the test supplies."""

    def register(term, contrast=1.0):
        def loss(params, batch, keys, progress):
            diagnostics = {"depth_contrast": jnp.float32(contrast), "in_view_share": jnp.ones(())}
            return Loss({"toy": term(params["x"], batch, keys, progress)}, diagnostics, {})

        method = dataclasses.replace(
            methods.build(tiny()),
            init=lambda key, videos: {"x": jnp.ones(())},
            loss=loss,
            draw=lambda snapshot: {},
            frozen=(),
            encode=lambda params, batch: batch,
        )
        monkeypatch.setitem(methods.METHODS, "toy", lambda config: method)
        return {"method": "toy"}

    return register


def test_a_killed_run_resumes_to_the_same_state_as_an_unbroken_one(tmp_path):
    changes = TINY | {"train.num_steps": 12}
    flags = ["--config=demo", *helpers.flags(changes), f"--workdir={tmp_path / 'killed'}"]
    depth_motion.train(configure("demo", changes), tmp_path / "unbroken")

    with helpers.script("train", *flags, "--config.train.checkpoint_seconds=0") as process:
        while process.poll() is None and not (tmp_path / "killed/checkpoints/5").exists():
            time.sleep(0.005)
        process.kill()
    assert 5 <= checkpoints.read_model(tmp_path / "killed")[0]["step"] < 12
    history = depth_motion.train(configure("demo", changes), tmp_path / "killed")
    steps = history["loss"].steps  # The killed process reported each step, and this one its last.
    assert (steps[:5], steps[-1], steps) == ([1, 2, 3, 4, 5], 12, sorted(set(steps)))
    np.testing.assert_equal(stored(tmp_path / "killed"), stored(tmp_path / "unbroken"))


@pytest.mark.skipif(jax.local_device_count() < 2, reason="needs two devices")
def test_two_devices_give_one_devices_update(tmp_path, workdir, monkeypatch):
    one = jax.local_devices()[:1]
    monkeypatch.setattr(jax, "local_devices", lambda: one)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "save", lambda *arguments: saved.append(arguments[2:]))
        saved = []
        depth_motion.train(tiny(), tmp_path)
    (params, training), expected = saved[-1], stored(workdir)
    # Adam's first moment is a sum of the gradients, so it shows their size, which updates hide.
    pairs = [
        (params, expected["params"]),
        (training["optimiser"][1].mu, expected["training"]["optimiser"][1]["mu"]),
    ]
    for trees in pairs:
        actual, wanted = (np.hstack([x.ravel() for x in jax.tree.leaves(tree)]) for tree in trees)
        assert np.linalg.norm(actual - wanted) < 2e-3 * np.linalg.norm(wanted)


def test_random_draws_do_not_depend_on_the_number_of_devices(tmp_path, toy, monkeypatch):
    config = tiny(toy(lambda x, batch, keys, _: x**2 * jax.vmap(jax.random.normal)(keys).mean()))
    depth_motion.train(config, tmp_path / "two")
    one = jax.local_devices()[:1]
    monkeypatch.setattr(jax, "local_devices", lambda: one)
    depth_motion.train(config, tmp_path / "one")
    np.testing.assert_allclose(*(stored(tmp_path / n)["params"]["x"] for n in ("one", "two")), 1e-6)


def test_a_folder_of_ten_frames_and_nothing_else_trains(tmp_path):
    for number, frame in enumerate(frames(10)):
        save(tmp_path / f"frames/{number}.jpg", frame)
    changes = {"data.root": tmp_path / "frames", "train.num_steps": 200, "model.width": 16}
    changes |= {"model.object_motion": False, "loss.scales": (1,)}  # These compile sooner.
    depth_motion.train(tiny(changes, "video"), tmp_path / "run")
    assert abs(stored(tmp_path / "run")["params"]["intrinsics"]["corrections"]).max() > 0
    depth = depth_motion.load(tmp_path / "run").depth(tmp_path / "frames/5.jpg")
    truth = raycast.render_truth(raycast.random_street(0), 5, helpers.SIZE)[0]
    depth, truth = np.log(depth[truth > 0]), np.log(truth[truth > 0])
    assert np.std(depth - truth) < 0.8 * np.std(truth)  # A constant's error is the deviation.


def test_mostly_portrait_footage_of_mixed_sizes_gets_a_portrait_network(tmp_path):
    for name, size in {"a": (96, 64), "b": (128, 72), "c": (64, 96)}.items():
        helpers.film(tmp_path / f"{name}.mp4", frames(4, size=size))
    config = starting.fitted_to_data(configure("video", {"data.root": tmp_path}), None)
    assert (config.data.height, config.data.width) == (256, 160)
    examples = methods.build(config).examples(datasets.open_frames(config.data, "train"))
    assert {int(examples(i, np.random.default_rng(0))["video"]) for i in range(len(examples))} == {
        0,
        1,
        2,
    }
    fixed = configure("video", {"data.root": tmp_path, "data.width": 256})
    assert starting.fitted_to_data(fixed, None).data.width == 256
    resumed = configure("video", {"data.root": tmp_path}), {"config": fixed.to_dict()}
    assert starting.fitted_to_data(*resumed).data.width == 256


def test_a_workdir_holds_its_config_position_and_panels(workdir):
    record, _ = checkpoints.read_model(workdir)
    assert (record["format_version"], record["step"], record["next_batch"]) == (1, 4, 2)
    assert record["config"] == json.loads((workdir / "config.json").read_text())
    events = next((workdir / "tensorboard").iterdir()).read_bytes()
    assert all(tag in events for tag in (b"loss/photometric", b"object_motion", b"warp"))


def test_a_finished_run_gives_its_history_again(workdir):
    history = depth_motion.train(tiny(), workdir)
    terms = [curve.values for name, curve in history.items() if name.startswith("loss/")]
    assert np.sum(terms, 0) == pytest.approx(history["loss"].values, rel=1e-4)
    assert history["loss"].steps[-1] == 4
    assert repr(history).startswith("History(to step 4: ")


def test_resuming_with_another_model_or_beside_another_trainer_is_refused(workdir):
    with pytest.raises(UserError, match=r"config\.model\.width = 4, not 8"):
        depth_motion.train(tiny({"model.width": 8}), workdir)
    with workdirs.opened(workdir), pytest.raises(UserError, match="Another process"):
        depth_motion.train(tiny(), workdir)


def test_a_damaged_or_newer_checkpoint_is_named(workdir, tmp_path):
    shutil.copytree(workdir / "checkpoints", tmp_path / "checkpoints")
    for path in (tmp_path / "checkpoints/4/params").rglob("d/*"):
        path.write_bytes(b"junk")
    with pytest.raises(UserError, match="checkpoints/4"):
        depth_motion.load(tmp_path)
    save(tmp_path / "checkpoints/4/record/metadata", '{"format_version": 99}')
    with pytest.raises(UserError, match="has format 99"):
        depth_motion.load(tmp_path)


def test_a_step_that_is_not_finite_is_skipped(tmp_path, toy):
    changes = toy(lambda x, batch, keys, progress: x * jnp.where(progress == 0.5, jnp.nan, 1))
    depth_motion.train(tiny(changes), tmp_path)
    state = stored(tmp_path)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))
    assert (state["training"]["step"], state["training"]["optimiser"][1]["count"]) == (4, 3)


def test_a_run_that_stays_non_finite_fails_and_keeps_a_finite_checkpoint(tmp_path, toy):
    changes = toy(lambda x, batch, keys, progress: x * jnp.where(progress > 0, jnp.inf, 1))
    config = tiny(changes | {"train.num_steps": 50, "train.checkpoint_seconds": 0.0})
    with pytest.raises(UserError, match="not finite for 10 steps"):
        depth_motion.train(config, tmp_path)
    assert np.isfinite(stored(tmp_path)["params"]["x"])


def test_a_collapsed_run_cannot_end_as_a_success_but_a_short_trial_can(tmp_path, toy, caplog):
    changes = toy(lambda x, *_: x, contrast=0.0) | {"train.collapse_grace_steps": 4}
    depth_motion.train(tiny(changes), tmp_path)
    for _ in range(2):  # Running it again changes nothing.
        with pytest.raises(UserError, match="collapsed: depth_contrast"):
            depth_motion.train(
                tiny(changes | {"train.num_steps": 8, "train.log_seconds": 0.0}), tmp_path
            )
    assert "Step 5: Training has collapsed" in caplog.text


def test_minutes_count_start_up_and_earlier_processes(monkeypatch):
    now = 110.0
    monkeypatch.setattr(clock.time, "monotonic", lambda: now)
    run = clock.Clock(num_steps=5, minutes=2, started=100.0, seconds_before=60.0)
    run.start_schedule()
    assert run.progress(1000) == 0.5
    now = 135.0
    assert run.progress(1000) == 0.75
    now = 160.0
    assert run.progress(1000) == 1


@pytest.mark.parametrize("repeats", [1, 4])
def test_echoing_keeps_a_bounded_pool_and_resumes_anywhere(repeats):
    def take(first_step, count):
        return list(
            itertools.islice(echo.echoed(itertools.count, first_step, repeats, 3, 0), count)
        )

    numbers = take(0, 60)
    assert numbers[::repeats] == list(range(60 // repeats))
    assert all(0 <= step // repeats - number < 3 for step, number in enumerate(numbers))
    assert all(take(first, 60 - first) == numbers[first:] for first in (1, 8, 37))
