"""The other methods through the one trainer, evaluator and predictor."""

import json
import shutil

import jax
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import depth_motion
from depth_motion import cli, methods, settings
from depth_motion.data import datasets, pipeline
from depth_motion.evaluation import evaluator
from depth_motion.io import checkpoints
from depth_motion.methods.contract import STATISTICS
from tests import noisy
from tests.helpers import STORED, configure, predictor_of, save, stereo_pair
from tests.runs import tiny_config, write_data

LEFT, RIGHT, TRUTH = stereo_pair(7, (48, 96))
CONSTANT_OVER_1PX = 100 * np.mean(np.median(TRUTH) != TRUTH)  # The best that one value can do.
LEARNING = {"train.num_steps": 100, "train.learning_rate": 0.01}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("data"))


def test_a_matcher_trains_on_patches_and_is_scored_on_whole_pairs(data, tmp_path):
    depth_motion.train(tiny_config("stereo_kitti", data), tmp_path)
    result = depth_motion.evaluate(tmp_path)
    assert (result["images"], result["units"], result["protocol"]["scaling"]) == (
        1,
        "pixels",
        "none",
    )
    assert result["scores"]["matcher"]["over_1px"] < CONSTANT_OVER_1PX / 2


@pytest.mark.parametrize("variant", ["fast", "accurate"])
def test_the_published_losses_equal_their_formulas_on_real_patches(data, variant):
    name = "stereo_kitti_paper" + ":accurate" * (variant == "accurate")
    config = settings.override(noisy.config(name), {"data.root": data / "pairs"})
    method, params = methods.build(config), noisy.params(name)
    examples = method.examples(datasets.open_frames(config.data, "train", method.fields))
    batch = next(pipeline.batches(examples, 16, 0))
    assert batch["patches"].shape == (16, 3, 9, 9)
    left, true, false = batch["patches"].swapaxes(0, 1)
    assert (left - true).std((1, 2)).mean() < 0.7 * (left - false).std((1, 2)).mean()

    def features(patch):
        x = patch[..., None]
        for number, layer in enumerate(params["tower"].values()):
            windows = sliding_window_view(x.clip(0) if number else x, (3, 3), (0, 1))
            x = np.einsum("yxcij,ijcd->yxd", windows, layer["kernel"]) + layer["bias"]
        return x.ravel()

    def similarity(*patches):
        a, b = map(features, patches)
        if variant == "fast":
            return a @ b / np.linalg.norm(a) / np.linalg.norm(b)
        layers = params["decision"]
        x = a.clip(0) @ layers["left"]["kernel"] + b.clip(0) @ layers["right"]["kernel"]
        x += layers["left"]["bias"]
        for key in ("hidden_0", "hidden_1", "hidden_2", "logit"):
            x = x.clip(0) @ layers[key]["kernel"] + layers[key]["bias"]
        return 1 / (1 + np.exp(-x[0]))

    good, bad = (np.array(list(map(similarity, left, right))) for right in (true, false))
    costs = (0.2 + bad - good).clip(0) if variant == "fast" else -np.log(good * (1 - bad)) / 2
    loss = jax.jit(method.loss)(params, batch, None, 0)
    assert abs(good - bad).mean() > 0.005
    assert loss.terms["matching"] == pytest.approx(costs.mean(), rel=1e-4)
    assert loss.diagnostics["share_right"] == np.mean(good > bad)


@pytest.mark.parametrize(("matcher", "share"), [("bm", 0.3), ("sgbm", 0.3), ("ncc", 0.8)])
def test_a_baseline_is_scored_with_no_training(data, tmp_path, matcher, share):
    config = f"--config=stereo_baseline:{matcher}"
    cli.main(["eval", config, f"--config.data.root={data}/pairs", f"--workdir={tmp_path}"])
    scores = json.loads((tmp_path / "eval/stereo_test.json").read_text())["scores"]
    assert scores["matcher"]["over_1px"] < share * CONSTANT_OVER_1PX
    with pytest.raises(SystemExit, match="needs no training"):
        cli.main(["train", config])


def test_view_synthesis_is_scored_beside_its_baselines(data, tmp_path):
    changes = {"eval.depth_workdir": STORED / "supervised_folder"} | LEARNING
    depth_motion.train(tiny_config("view_synthesis_kitti", data, changes), tmp_path)
    errors = {name: row["mae"] for name, row in depth_motion.evaluate(tmp_path)["scores"].items()}
    assert next(iter(errors)) == "network"
    assert errors["network"] < 1.6 * errors["global_shift"]  # Untrained, it is 2.6 times.
    assert (
        max(errors["global_shift"], errors["dibr"], errors["smoothed_parallax"])
        < errors["unshifted"] / 2
    )
    assert (tmp_path / "eval/view_test_bands.png").exists()


def test_3d_video_is_unpacked_into_pairs(tmp_path):
    for number in range(4):
        left, right, _ = stereo_pair(number, (32, 64))
        save(tmp_path / f"film/{number}.png", np.vstack([left, right]))
    changes = {
        "data.root": tmp_path,
        "data.packing": "tb",
        "data.frame_step": 3,
        "data.height": 32,
        "data.width": 64,
    }
    frames = datasets.open_frames(
        configure("view_synthesis_video", changes).data, "train", ("right",)
    )
    assert len(frames.records) == 2
    np.testing.assert_array_equal([frames[1]["image"], frames[1]["right"]], [left, right])


@pytest.mark.skipif(jax.local_device_count() < 2, reason="needs two devices")
def test_batch_norm_and_dropout_do_not_depend_on_the_number_of_devices(data, tmp_path, monkeypatch):
    config = tiny_config("view_synthesis_kitti_paper:reference", data)
    depth_motion.train(config, tmp_path / "two")
    one = jax.local_devices()[:1]
    monkeypatch.setattr(jax, "local_devices", lambda: one)
    depth_motion.train(config, tmp_path / "one")
    two, one = (checkpoints.read_model(tmp_path / name)[1] for name in ("two", "one"))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), two, one)
    assert one[STATISTICS]["BatchNorm_0"]["mean"].any()


def test_under_a_centre_protocol_a_network_that_trained_on_crops_sees_only_the_crop(tmp_path):
    grey = np.kron(np.random.default_rng(0).integers(50, 250, (240, 320)), np.ones((2, 2)))
    save(tmp_path / "test/a/rgb_0.png", np.uint8(grey))
    save(tmp_path / "test/a/sync_depth_0.png", np.uint16(10 * grey))
    config = configure(
        "supervised_nyu_paper", {"data.root": tmp_path, "eval.protocol": "nyu_centre"}
    )

    def oracle(params, batch):
        assert batch["image"].shape[1:3] == (228, 304)
        return {"depth": np.float32(batch["image"][..., 0] / 100)}

    result, _ = evaluator.score_split(predictor_of(config, 0, "depth", "metres", {}, oracle))
    assert (
        result["scores"]["unscaled"]["abs_rel"]
        < 0.02
        < result["scores"]["constant_control"]["abs_rel"]
    )


def test_following_keeps_the_best_checkpoint_only_by_validation_scores(data, tmp_path):
    shutil.copytree(STORED / "supervised_folder", tmp_path / "run")
    shutil.copytree(data / "depths", tmp_path / "data")
    shutil.copytree(data / "depths/train", tmp_path / "data/train/other")
    words = ["eval", "--follow", f"--workdir={tmp_path}/run", f"--config.data.root={tmp_path}/data"]
    cli.main(words)
    assert list(json.loads((tmp_path / "run/eval/nyu_test_history.json").read_text())) == ["3"]
    assert not (tmp_path / "run/best").exists()
    cli.main([*words, "--config.data.validation=0.5", "--config.eval.split=val"])
    assert depth_motion.load(tmp_path / "run/best").step == 3
