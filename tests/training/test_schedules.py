"""Sizes, and lengths that follow the data."""

import copy

import jax
import numpy as np
import pytest

import depth_motion
from depth_motion import get_config, methods, settings
from depth_motion.data import pipeline
from depth_motion.data.prepared import Frames
from depth_motion.io import checkpoints
from depth_motion.methods.stereo_matching import examples
from depth_motion.training import clock, starting
from depth_motion.training.optimiser import learning_rate
from tests.helpers import REPOSITORY, configure, stereo_pair
from tests.runs import TINY, write_data

RECIPES = sorted(
    path.stem
    for path in REPOSITORY.glob("configs/[a-z]*.py")
    if not path.stem.endswith(("base", "paper", "baseline", "demo", "640"))
)


def on(monkeypatch, backend, count, config, record=None):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    monkeypatch.setattr(jax, "device_count", lambda: count)
    return starting.fitted_to_devices(config, record)


@pytest.mark.parametrize("name", RECIPES)
def test_with_no_flags_a_recipe_covers_its_data_and_uses_its_devices(name, monkeypatch):
    for backend, count, passes in (("cpu", 1, 1), ("cpu", 3, 1), ("gpu", 1, 20), ("gpu", 8, 20)):
        config = on(monkeypatch, backend, count, get_config(name))
        named = on(monkeypatch, "cpu", count, get_config(f"{name}:{backend}"))
        assert (config.size, config.to_dict()) == (backend, named.to_dict())
        assert config.train.batch_size % count == 0
        fresh = clock.planned_steps(config, 400_000) // config.data.echo * config.train.batch_size
        assert 0 <= fresh - passes * 400_000 < config.train.batch_size
        assert clock.planned_steps(config, 100) >= 1_500
        assert not (backend == "gpu" and config.model.get("encoder", {}).get("frozen"))


def test_what_the_user_sets_outlives_the_choice_of_size(monkeypatch):
    assigned = get_config("kitti")
    assigned.data.height, assigned.train.batch_size, assigned.train.epochs = 128, 2, 1
    flagged = configure(
        "kitti", {"data.height": "128", "train.batch_size": "2", "train.epochs": "1"}
    )
    for config in (assigned, copy.deepcopy(assigned), flagged):
        config = on(monkeypatch, "gpu", 2, config)
        assert (config.data.height, config.data.width, config.train.batch_size) == (128, 640, 2)
        assert clock.planned_steps(config, 10) == 5
    with pytest.raises(TypeError):
        get_config("kitti").data.height = "tall"


@pytest.mark.parametrize("name", ["kitti", "demo", "kitti_paper", "stereo_kitti_paper"])
def test_any_length_that_is_set_wins(name):
    by_steps, by_epochs = get_config(name), get_config(name)
    by_steps.train.num_steps, by_epochs.train.epochs = 7, 2
    assert clock.planned_steps(by_steps, 640) == 7
    for config in (by_epochs, settings.override(by_steps, {"train.epochs": "2"})):
        assert (
            clock.planned_steps(config, 640) == 1280 // config.train.batch_size * config.data.echo
        )


def test_a_resumed_run_keeps_its_size_and_its_batch(monkeypatch):
    began = on(monkeypatch, "gpu", 8, get_config("kitti"))
    resumed = on(monkeypatch, "cpu", 1, get_config("kitti"), {"config": began.to_dict()})
    assert resumed.to_dict() == began.to_dict()
    assert (resumed.size, resumed.train.batch_size) == ("gpu", 64)


def test_a_run_prints_and_records_its_plan(tmp_path, capsys):
    changes = {k: v for k, v in TINY["stereo_kitti"].items() if k != "train.num_steps"}
    changes |= {"data.root": write_data(tmp_path) / "pairs", "train.epochs": 2}
    depth_motion.train(configure("stereo_kitti", changes), tmp_path / "run")
    printed, record = capsys.readouterr().out, checkpoints.latest_record(tmp_path / "run")
    assert "Training on 54 examples" in printed  # Three 48x96 pairs, in strips of 8x32.
    assert "the cpu size, batches of 4 on 2 x cpu, for 2 epochs (27 steps)" in printed
    assert "Expected time: " in printed
    assert (record["step"], record["config"]["size"]) == (27, "cpu")


def test_the_papers_make_their_passes():
    pairs = []
    for seed, rows in enumerate((10, 30, 44)):
        left, right, truth = stereo_pair(seed, (48, 96))
        truth[rows:] = np.nan
        pairs.append({"image": left, "right": right, "disparity": truth})
    config = get_config("stereo_kitti_paper")
    count = len(methods.build(config).examples(Frames.of(pairs)))
    assert (count, clock.planned_steps(config, count) * 64) == (84 * 96, 14 * 84 * 96)
    assert clock.planned_steps(get_config("supervised_nyu_paper"), 795) * 8 == 40 * 795


def test_pairs_that_overflow_the_cache_are_each_decoded_about_once_an_epoch(monkeypatch):
    left, right, truth = stereo_pair(0, (64, 128))
    decoded = []

    def decode(number):
        decoded.append(number)
        return {"image": left, "right": right, "disparity": truth}

    monkeypatch.setattr(examples, "_CACHE_BYTES", 16 * 6 * truth.size)
    spec = examples.PatchSpec((8, 32), examples.Distortion(), examples.Distortion())
    patches = examples.Patches(Frames(range(60), decode, [], [], ""), spec)
    decoded.clear()
    batches = pipeline.batches(patches, 32, seed=0, threads=0)
    for _ in range(len(patches) // 32):
        next(batches)
    assert set(decoded) == set(range(60))
    assert len(decoded) < 90  # Drawing from all pairs at once would decode 1,400 times.


@pytest.mark.parametrize(
    ("schedule", "warm_up", "shares"),
    [
        ("constant", 0.0, [1, 1, 1, 1, 1, 1]),
        ("constant", 0.2, [0.01, 0.51, 1, 1, 1, 1]),
        ("cosine", 0.2, [0.01, 0.51, 0.85355, 0.5, 0.14645, 0]),
        ("polynomial", 0.0, [1, 0.90953, 0.77189, 0.53589, 0.28717, 0]),
        ("steps", 0.0, [1, 1, 1, 0.1, 0.01, 0.01]),
    ],
)
def test_the_learning_rate_warms_up_into_its_schedule(schedule, warm_up, shares):
    changes = {"train.schedule": schedule, "train.warm_up": warm_up, "train.learning_rate": 0.004}
    train = configure("demo", changes | {"train.tenfold_drops": (0.5, 0.7)}).train
    rates = [learning_rate(train, np.float32(x)) for x in (0, 0.1, 0.25, 0.5, 0.75, 1)]
    np.testing.assert_allclose(np.array(rates) / 0.004, shares, atol=1e-5)
