"""A user's own term and encoder, gradients, batches and `init_from`, as the manual shows them."""

import re

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import depth_motion
from depth_motion import ENCODERS, LOSS_TERMS, UserError, cli, methods, settings
from depth_motion.io import checkpoints, images
from depth_motion.training import starting
from tests import noisy, runs
from tests.helpers import REPOSITORY, STORED, configure, flags

IMAGE = images.read_image(STORED / "left.png")


def blocks(page):
    return re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.S)


@pytest.fixture(autouse=True)
def forget():
    def remove():
        LOSS_TERMS.clear()
        ENCODERS.pop("patches", None)

    yield remove
    remove()


def test_the_guides_term_and_encoder_train_and_open_in_every_command(tmp_path, forget, capsys):
    (plugin := tmp_path / "mine.py").write_text("\n".join(blocks("extending.md")[:2]))
    own = {"model.encoder.kind": "patches", "model.encoder.frozen": False, "data.echo": 1}
    own |= {"loss.weights.curvature": 0.5, "data.root": runs.write_data(tmp_path) / "depths"}
    run, named = f"--workdir={tmp_path / 'run'}", f"--plugin={plugin}"
    train = ["train", "--config=supervised_folder", run]
    train += flags(runs.TINY["supervised_folder"] | own)
    with pytest.raises(SystemExit, match=r"weights\.curvature has no term.*--plugin"):
        cli.main(train)
    assert not (tmp_path / "run").exists()
    cli.main([*train, named])
    assert "loss/curvature" in checkpoints.latest_record(tmp_path / "run")["history"]

    forget()
    output = f"--output={tmp_path / 'out'}"
    for command in ("eval", "export", "pack", "predict"):
        needs = [output] * (command != "eval") + [f"--input={plugin}"] * (command == "predict")
        with pytest.raises(SystemExit, match=r"kind is 'patches'.* --plugin=FILE"):
            cli.main([command, run, *needs])
    cli.main(["pack", run, named, output])
    card = (tmp_path / "out/README.md").read_text()
    assert all(
        x in card for x in ("`curvature=0.5`", "kind=patches`", "abs_rel", "1 of 654 images")
    )
    assert str(tmp_path) not in card + (tmp_path / "out/config.json").read_text()


def test_a_mistyped_weight_and_a_taken_name_are_refused():
    with pytest.raises(UserError, match=r"smothness has no term\. Did you mean smoothness"):
        methods.build(configure("kitti", {"loss.weights.smothness": "0"}))
    LOSS_TERMS["ssim"] = lambda forward: 0
    with pytest.raises(UserError, match="has a term named ssim"):
        methods.build(configure("kitti_paper"))


def test_a_model_is_one_line_takes_batches_and_has_gradients():
    model = depth_motion.load(STORED / "supervised_folder")
    assert re.fullmatch(r"<supervised_depth: .{,60} at step 3>", repr(model))
    pictures = np.stack([IMAGE, IMAGE[::-1]])
    cameras = np.array([[90, 90, 48, 24], [60, 60, 48, 24]])
    alone = list(map(model.depth, pictures, cameras))
    assert not np.allclose(*alone)
    np.testing.assert_array_equal(model.depth(pictures, cameras), alone)
    first, second = model.depth([STORED / "left.png", IMAGE[:44, :90]], cameras[0].tolist())
    np.testing.assert_array_equal(first, alone[0])
    assert second.shape == (44, 90)
    with pytest.raises(UserError, match="2 images, but 1 of intrinsics"):
        model.depth(pictures, cameras[:1])

    exec(
        next(code for code in blocks("python.md") if "saliency" in code), names := {"model": model}
    )
    assert np.abs(names["saliency"][0, -8:]).mean() > 0
    assert names["of_params"]["log_typical_depth"] < 0
    with pytest.raises(UserError, match=r"float\[n, 32, 64, 3\] in 0-1, not uint8"):
        model.apply(model.params, pictures)


class Frames:
    videos = ("a", "b")

    def spread(self, count):
        return [{"depth": np.full(4, 7.0)}]


@pytest.fixture
def start(tmp_path, monkeypatch):
    """The parameters of one config, and those that another starts with from them."""

    def zeros(method, *_):
        shapes = jax.eval_shape(lambda: method.init(jax.random.key(0), 2))
        return jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)

    def begin(earlier, later):
        trained = noisy.params_of(methods.build(earlier))
        record = {"config": earlier.to_dict(), "step": 9}
        monkeypatch.setattr(starting.packed, "read_model", lambda _: (record, trained))
        later = settings.override(later, {"init_from": "run"})
        return trained, starting.starting_params(methods.build(later), later, Frames())

    monkeypatch.setattr(starting, "initial_params", zeros)
    return begin


def test_an_encoder_passes_from_video_to_supervised_depth(start, capsys):
    supervised = noisy.config("supervised_nyu:cpu")
    encoder = {"model.encoder.kind": "dinov2", "model.encoder.width": 64}
    video = settings.override(noisy.config("demo"), encoder | {"model.encoder.layers": (1,)})
    trained, params = start(video, supervised)
    for name, value in flatten_dict(params["encoder"]).items():
        given = flatten_dict(trained["encoder"])[name]
        np.testing.assert_array_equal(value[: len(given)], given)
    assert not params["encoder"]["net"]["blocks"]["gain1"][1].any()
    assert params["log_typical_depth"] == pytest.approx(np.log(7))
    said = r"step 9: encoder \([\d,]+\)\.\nStarts afresh: encoder \([\d,]+\), head "
    assert re.search(said, capsys.readouterr().out)
    with pytest.raises(UserError, match=r"Set config\.model\.encoder\.kind to 'small'"):
        start(noisy.config("demo"), supervised)
    with pytest.raises(UserError, match="none in common"):
        start(noisy.config("stereo_kitti:cpu"), supervised)


def test_the_papers_resnet_passes_to_the_supervised_paper(start):
    trained, params = start(noisy.config("kitti_paper"), noisy.config("supervised_nyu_paper"))
    given, taken = flatten_dict(trained["depth"]["encoder"]), flatten_dict(params["encoder"])
    kernels = [name for name in taken if name[-1] == "kernel"]
    assert len(kernels) == 20
    assert all(np.array_equal(taken[name], given[name]) for name in kernels)
