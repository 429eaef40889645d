"""Whole runs, scored on rendered streets that they have not seen. Each takes a few minutes."""

import json

from tests import helpers


def scores(config, folder):
    process = helpers.script(
        "train", f"--config={config}", f"--workdir={folder}", JAX_NUM_CPU_DEVICES="1"
    )
    _, errors = process.communicate()
    assert process.returncode == 0, errors
    return json.loads((folder / "eval/street_test.json").read_text())["scores"]


def test_the_demo_learns_depth_and_keeps_cars_at_the_cameras_speed_from_infinity(tmp_path):
    result = scores("demo", tmp_path)
    assert result["median_scaled"]["abs_rel"] < result["constant_control"]["abs_rel"] / 2
    assert result["moving_pixels"]["abs_rel"] < 0.32
    assert result["motion"]["motion_iou"] > 0.35


def test_the_papers_networks_and_losses_learn_depth(tmp_path):
    result = scores("demo_paper", tmp_path)
    assert result["median_scaled"]["abs_rel"] < result["constant_control"]["abs_rel"]
    assert result["static_pixels"]["abs_rel"] < 0.7 * result["constant_control"]["abs_rel"]
