"""Whole runs, scored on rendered streets that they have not seen. Each takes a few minutes."""

import json
import re

import nbclient
import nbformat
import pytest

from tests import helpers


@pytest.fixture(autouse=True)
def as_a_user_runs(monkeypatch):
    monkeypatch.delenv("JAX_DISABLE_MOST_OPTIMIZATIONS")
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "1")
    manual = (helpers.REPOSITORY / "docs/configuration.md").read_text()
    for name, value in re.findall(r"(MALLOC_\w+)=(\d+)", manual):
        monkeypatch.setenv(name, value)


def scores(workdir):
    return json.loads((workdir / "eval/street_test.json").read_text())["scores"]


def test_the_notebook_runs_and_its_demo_keeps_cars_at_the_cameras_speed_from_infinity(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(helpers.REPOSITORY))
    notebook = nbformat.read(helpers.REPOSITORY / "notebooks/tour.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=str(tmp_path))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 7
    result = scores(tmp_path / "runs/demo")
    assert result["median_scaled"]["abs_rel"] < result["constant_control"]["abs_rel"] / 2
    assert result["moving_pixels"]["abs_rel"] < 0.32
    assert result["outlines"]["boundary_f1"] > 0.3  # Without guidance, it is 0.1.
    assert result["motion"]["motion_iou"] > 0.65  # One mask for all streets scores 0.46.
    assert result["motion"]["abs_rel_moving"] < 0.18


def test_the_papers_networks_and_losses_learn_depth(tmp_path):
    flags = helpers.flags({"train.num_steps": 1400, "train.validations": 0})
    process = helpers.script("train", "--config=demo_paper", *flags, f"--workdir={tmp_path}")
    _, errors = process.communicate()
    assert process.returncode == 0, errors
    result = scores(tmp_path)
    assert result["median_scaled"]["abs_rel"] < 0.3 < result["constant_control"]["abs_rel"]
    assert result["static_pixels"]["abs_rel"] < 0.7 * result["constant_control"]["abs_rel"]
