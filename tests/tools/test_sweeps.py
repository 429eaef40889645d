"""Experiments of many runs."""

import json

import numpy as np
import pytest

from depth_motion import settings
from depth_motion.tools import weight_fitting
from depth_motion.tools.sweep import sweep
from tests.helpers import configure, save, stereo_pair
from tests.runs import tiny_config, write_data

LEARNING = {"train.num_steps": 100, "train.learning_rate": 0.01}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("data"))


def test_a_sweep_resumes_and_reports_the_spread(data, tmp_path, capsys):
    config, variants = (
        tiny_config("supervised_folder", data, LEARNING | {"model.fine_width": 12}),
        {"final": {}, "$held$": {"eval.protocol": "nyu_fcrn"}},
    )
    scores = sweep(config, {"final": {}}, 2, tmp_path, "test")["final"]["scores"]
    results = [json.loads((tmp_path / f"final_{n}/eval/sweep.json").read_text()) for n in (0, 1)]
    errors = [result["scores"]["unscaled"]["abs_rel"] for result in results]
    assert errors[0] != errors[1]
    assert max(errors) < scores["constant_control"]["abs_rel"]["mean"] / 2
    spread = {"mean": np.mean(errors), "deviation": np.std(errors, ddof=1)}
    assert scores["unscaled"]["abs_rel"] == pytest.approx(spread)
    assert f"{spread['mean']:.3f}±{spread['deviation']:.3f}" in capsys.readouterr().out

    before = (tmp_path / "final_0/eval/sweep.json").stat().st_mtime_ns
    summary = sweep(config, variants, 1, tmp_path, "test")
    assert (tmp_path / "final_0/eval/sweep.json").stat().st_mtime_ns == before
    assert list(summary["final"]["scores"]) == ["unscaled", "constant_control", "edges"]
    assert summary["final"]["scores"]["unscaled"]["abs_rel"] == {"mean": errors[0], "deviation": 0}
    assert {path.name for path in tmp_path.glob("*.png")} == {
        "seeds.png",
        "time.png",
        "predictions.png",
    }
    assert len(settings.get_sweep("supervised_nyu_paper:small")) == 15


def test_the_training_set_experiment_from_errors_to_plots(tmp_path, monkeypatch):
    sets = {}
    for shade in (0, 1, 2):
        for number in (1, 2, 33):
            save(tmp_path / f"{shade}/image_2/{number:06d}_10.png", stereo_pair(number)[0] >> shade)
        sets[str(shade)] = {"data.name": "kitti2015", "data.root": str(tmp_path / str(shade))}

    def errors(config, workdir, scorings):
        """Stands in for training: a model is best on the brightness that it has seen."""
        workdir.mkdir(parents=True)
        return {name: {"error": abs(int(name) - int(workdir.name))} for name in scorings}

    monkeypatch.setattr("depth_motion.tools.runs.trained_and_scored", errors)
    result = weight_fitting.fit(configure("stereo_kitti"), sets, tmp_path / "out")
    assert (result["pairs"], result["cross"]["fitted"]) == (8, 1)
    assert result["self"]["fitted"] < 1
    assert {path.name for path in (tmp_path / "out").glob("*.png")} == {"accuracy.png", "error.png"}
