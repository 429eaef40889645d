"""Choosing a checkpoint or a variant without the test split."""

import csv
import dataclasses
import json
import re
import shutil

import jax.numpy as jnp
import numpy as np
import pytest

import depth_motion
from depth_motion import UserError, cli, methods
from depth_motion.data import datasets, subsets
from depth_motion.data.sources import Request, Shot, Source
from depth_motion.io import checkpoints
from depth_motion.methods.contract import Loss
from depth_motion.tasks import TASKS
from depth_motion.tools import tables, variants
from depth_motion.training import held_back, validation
from depth_motion.training.clock import Clock
from tests import helpers
from tests.helpers import REPOSITORY, configure, tiny
from tests.runs import tiny_config, write_data

# The one weight grows by 0.5 a step, and so overshoots the slope of the road.
DRIFT = {
    "method": "drift", "train.num_steps": 6, "train.optimiser": "sgd", "train.momentum": 0.0,
    "train.schedule": "constant", "train.warm_up": 0.0, "train.weight_decay": 0.0,
    "train.learning_rate": 0.5, "train.validations": 6,
}  # fmt: skip


@pytest.fixture(scope="module", autouse=True)
def drift():
    def predict(params, batch):
        rows = jnp.linspace(1, 0, batch["image"].shape[1])[:, None]
        return {"depth": jnp.exp(params["x"] * rows) * jnp.ones(batch["image"].shape[:3])}

    method = dataclasses.replace(
        methods.build(tiny()),
        task="depth",
        init=lambda key, videos: {"x": jnp.zeros(())},
        loss=lambda params, *_: Loss({"drift": -params["x"]}, {}, {}),
        predict=predict,
        draw=lambda snapshot: {},
        encode=lambda params, batch: batch,
        frozen=(),
        floors={},
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(methods.METHODS, "drift", lambda config: method)
        yield


@pytest.fixture(scope="module")
def run(drift, tmp_path_factory):
    folder = tmp_path_factory.mktemp("drift")
    return folder, depth_motion.train(tiny(DRIFT | {"train.keep_checkpoints": 1}), folder)


def steps_in(workdir):
    return sorted(int(path.name) for path in (workdir / "checkpoints").iterdir())


def test_the_best_checkpoint_is_kept_and_the_last_is_the_default(run):
    folder, history = run
    steps, errors = history["val/abs_rel"]
    best = steps[np.argmin(errors)]
    assert (steps, 1 < best < 6) == ([1, 2, 3, 4, 5, 6], True)
    assert steps_in(folder) == [best, 6]
    assert b"val/abs_rel" in next((folder / "tensorboard").iterdir()).read_bytes()
    assert [depth_motion.load(folder, step=s).step for s in (None, "best", best)] == [6, best, best]

    cli.main(["eval", f"--workdir={folder}", "--step=best", "--config.eval.split=val"])
    result = json.loads((folder / f"eval/street_val_step_{best}.json").read_text())
    assert result["scores"]["median_scaled"]["abs_rel"] == pytest.approx(min(errors))
    for step in ("1", "worst"):
        with pytest.raises(SystemExit, match=f"no checkpoint {step}.*one of 6, {best}"):
            cli.main(["eval", f"--workdir={folder}", f"--step={step}"])


def test_resuming_remembers_the_best_and_removes_nothing_that_was_to_be_kept(run, tmp_path):
    shutil.copytree(run[0], tmp_path, dirs_exist_ok=True)
    best, longer = steps_in(tmp_path)[0], {"train.num_steps": 8, "train.validations": 8}
    history = depth_motion.train(tiny(DRIFT | longer | {"train.keep_checkpoints": 0}), tmp_path)
    assert history["val/abs_rel"].steps == list(range(1, 9))
    depth_motion.train(tiny(DRIFT | {"train.num_steps": 9, "train.validations": 0}), tmp_path)
    assert steps_in(tmp_path) == [best, 6, 7, 8, 9]
    assert depth_motion.load(tmp_path, step="best").step == best


def test_a_failing_validation_costs_no_training(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(validation, "score_split", lambda predictor: 1 / 0)
    assert "val/abs_rel" not in depth_motion.train(tiny(DRIFT), tmp_path)
    assert caplog.text.count("goes on without it: division by zero") == 1
    assert checkpoints.latest_record(tmp_path)["finished"]
    with pytest.raises(UserError, match="has not validated"):
        depth_motion.load(tmp_path, step="best")


@pytest.mark.parametrize(
    ("minutes", "cost", "count"), [(1, 3, 0), (2, 3, 1), (10, 3, 5), (600, 3, 20), (600, 300, 3)]
)
def test_by_default_validation_keeps_to_its_share_of_the_time(minutes, cost, count, monkeypatch):
    validator = validation.Validator(configure("demo"), TASKS["motion"], Clock(100, 0, 0), None)
    validator.plan(weights=0)
    for step in range(1, 101):
        monkeypatch.setattr(Clock, "seconds", 0.6 * minutes * step)
        if validator.has_chance(step / 100) and validator.takes_chance():
            validator._seconds.append(cost)
    assert len(validator._seconds) == count
    assert count * cost <= 0.03 * 60 * minutes


def test_a_sample_is_bounded_and_spread_over_shots_of_any_length():
    rng = np.random.default_rng(0)
    for _ in range(30):
        ends, most = np.cumsum(rng.integers(0, 40, 6)), int(rng.integers(1, 150))
        shots = [Shot("", [], list(own)) for own in np.split(np.arange(ends[-1]), ends[:-1])]
        source = subsets.sampled(Source(lambda *_, own=shots: iter(own), ""), most)
        chosen = [x for shot in source.shots(Request(None, "val"), None) for x in shot.readers]
        assert len(set(chosen)) == len(chosen) == min(most, ends[-1])
        assert np.diff([-1, *chosen, ends[-1]]).max() <= -(-ends[-1] // most)


def test_the_split_val_is_apart_from_training_and_the_test(tmp_path):
    def pictures(data, split):
        source, request = datasets.make_request(data, split)
        return {
            read()["image"].tobytes() for s in source.shots(request, None) for read in s.readers
        }

    street = {"name": "street", "root": "", "scenes": 2, "height": 8, "width": 16}
    folder = tiny_config("supervised_folder", write_data(tmp_path), {"data.validation": 0.3}).data
    for data, counts in ((street, [10, 10, 10]), (folder, [2, 1, 1])):
        splits = [pictures(data, split) for split in ("train", "val", "test")]
        assert (list(map(len, splits)), len(set().union(*splits))) == (counts, sum(counts))


def test_it_is_said_why_there_is_nothing_to_validate_on(tmp_path):
    helpers.write_kitti(tmp_path, count=1)
    reasons = {
        "footage has no truth": ("video", {}),
        "kitti_raw has no split val.*data.validation": ("kitti", {}),
        "too few training scenes": ("kitti", {"data.validation": 0.1}),
        "kitti_flow scores no split": ("kitti", {"eval.protocol": "kitti_flow"}),
    }
    for reason, (name, changes) in reasons.items():
        with pytest.raises(held_back.Unavailable, match=reason):
            held_back.survey(configure(name, {"data.root": tmp_path} | changes), TASKS["motion"])


def test_a_sweep_varies_a_key_and_scores_on_val(tmp_path, capsys):
    given = helpers.TINY | DRIFT | {"train.validations": 0, "train.evaluate_at_end": True}
    del given["train.learning_rate"]
    words = ["sweep", "--config=demo", f"--workdir={tmp_path}", "--seeds=1", *helpers.flags(given)]
    with pytest.raises(SystemExit, match="must be above 0"):
        cli.main([*words, "--vary=train.learning_rate=0.3,0"])
    assert not list(tmp_path.iterdir())
    cli.main([*words, "--vary=train.learning_rate=0.3,2"])
    printed = capsys.readouterr().out
    assert "split: val; dataset: street; protocol: street; images: 7" in printed
    assert "test split" not in printed

    with (tmp_path / "sweep_val.csv").open() as file:
        rows = {row["variant"]: row for row in csv.DictReader(file)}
    assert list(rows) == ["train.learning_rate=0.3", "train.learning_rate=2", "constant_control"]
    near, far, constant = (float(row["abs_rel_mean"]) for row in rows.values())
    assert near < constant < far
    latex = (tmp_path / "sweep_val.tex").read_text()
    assert rf"train.learning\_rate=0.3 & ${near:.3f}$" in latex
    assert "split: val" in latex


def test_a_sweep_keeps_data_back_once_and_for_all_its_rows(tmp_path):
    config, both = tiny_config("stereo_kitti", write_data(tmp_path)), {"a": {}, "b": {}}

    def plan(split):
        plans = variants.planned(config, both, tmp_path, split)
        return [(own.data.validation, name) for own, name in plans.values()]

    def begin(step, stored):
        record = {"step": step, "config": stored}
        checkpoints.write_model(tmp_path / "a_0", record, {"x": np.zeros(1)})

    assert (plan(None), plan("test")) == ([(0.1, "val")] * 2, [(0, "test")] * 2)
    stored = config.to_dict()
    begin(1, stored | {"data": stored["data"] | {"validation": 0.1}})
    assert plan("test") == [(0.1, "test")] * 2
    begin(2, stored)
    with pytest.raises(UserError, match="Cannot score a on the split val"):
        plan(None)
    begin(3, stored | {"train": {}})  # As an earlier release wrote it.
    assert plan(None) == [(0, "test")] * 2


def test_varied_values_may_be_tuples_lists_and_paths(tmp_path):
    grid = variants.varied({"": {}}, ["loss.scales=(1,2), 4", 'init_from=../a,..-a,"b,c",'])
    assert [tuple(own.values()) for own in grid.values()] == [
        (scales, path) for scales in ("(1,2)", "4") for path in ("../a", "..-a", "b,c", "")
    ]
    folders = {variants.workdir(tmp_path, name, 0) for name in grid}
    assert (len(folders), {folder.parent for folder in folders}) == (8, {tmp_path})
    for axes in (["seed=1,2"], ["model.width"], ["a=1", "a=2"]):
        with pytest.raises(UserError, match=r"varied already|takes KEY"):
            variants.varied({"": {}}, axes)


def test_users_text_stays_text_in_tables():
    name, scores = '=[a]_1 & 5%, "b" \\input{x}', {"mae": {"mean": -1.0, "deviation": 0.5}}
    rows = [tables.Row(name, scores, {"dataset": "@#$"})]
    assert list(csv.reader(tables.as_csv(rows, 2).splitlines()))[1] == [
        f"'{name}", "'@#$", "2", "-1.0", "0.5",
    ]  # fmt: skip
    latex = tables.as_latex(rows, 2)
    assert r"={[}a{]}\_1 \& 5\%, " in latex
    assert r" \textbackslash{}input\{x\} & $-1.000 \pm 0.500$ \\" in latex
    assert r"dataset: @\#\$" in latex


def test_the_manuals_sweeps_vary_real_settings():
    page = re.sub(r"\\\n", "", (REPOSITORY / "docs/training.md").read_text())
    commands = re.findall(r"sweep --config=(\S+)(.*--vary.*)", page)
    assert commands
    for name, rest in commands:
        grid = variants.varied({"": {}}, re.findall(r"--vary=(\S+)", rest))
        assert len({configure(name, own).to_json_best_effort() for own in grid.values()}) == len(
            grid
        )
