import shutil
import subprocess
import sys

import pytest
from absl import logging
from absl.testing import flagsaver

from depth_motion import UserError, cli, get_config, settings
from tests import helpers


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --config=kitty", "No config kitty"),
        ("train --config=kitti --config.data.rot=x", "key data.rot. Did you mean data.root?"),
        (
            "train --config=kitti --config.train.num_steps=many",
            "train.num_steps takes a value like",
        ),
        ("train --config=kitti --config.train.batch_size=0", "train.batch_size must be above 0"),
        ("train --config=kitti --config.data.height=100", "multiples of 32"),
        ("train --config=kitti --config.metres.source=gps", "choose from none, stereo"),
        ("train --config=kitti --config.data.root=nowhere", "nowhere does not exist"),
        ("train --config=kitti", "Download any synced and rectified drives"),
        ("train --config=video", "Set --config.data.root"),
        ("train --config=kitti --wokdir=x", "Unknown argument --wokdir"),
        ("train --config=kitti:tpu", "choose from auto, cpu, gpu"),
        ("train --config=kitti --config.train.epochs=0", "train.epochs must be above 0"),
        ("train --config=kitti --flagfile=nowhere", "Unable to open flagfile"),
        ("train --config=kitti --verbosity=loud", "--verbosity=loud"),
        ("train --config=kitti --jax_debug_nuns", "Unknown argument --jax_debug_nuns"),
        ("eval --workdir=nowhere", "nowhere holds no checkpoint"),
        ("predict --workdir=. --input=nowhere --output=out", "nowhere does not exist"),
    ],
)
def test_a_mistake_gives_one_message_and_writes_nothing(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as exit_:
        cli.main(arguments.split())
    assert message in exit_.value.code
    assert not list(tmp_path.iterdir())


def test_the_length_flag_wins_over_the_config():
    timed = settings.override(get_config("kitti"), {"train.minutes": "4"})
    assert timed.train.minutes == 4
    assert settings.override(timed, {"train.num_steps": "9"}).train.minutes == 0
    with pytest.raises(UserError, match="not both"):
        settings.override(timed, {"train.num_steps": "9", "train.minutes": "1"})


def test_overrides_take_the_type_of_the_setting():
    words = ["--config.data.flip=False", "--config.loss.scales", "(2, 4)", "--config.data.root=007"]
    config = settings.override(get_config("kitti"), cli.arguments.split_overrides(words)[0])
    assert (config.data.flip, config.loss.scales, config.data.root) == (False, (2, 4), "007")


@pytest.mark.parametrize(
    ("arguments", "answer"),
    [
        ("train --config=configs/kity.py", "No config"),
        ("train --config=kitti --config.data.splits_dir=nowhere", "nowhere does not exist"),
        ("train --config=demo --workdir=new --config.model.encoder.weights=no.safetensors", "no.s"),
        ("eval --workdir=nowhere", "nowhere holds no checkpoint"),
        ("export --workdir=nowhere --output=out", "nowhere holds no checkpoint"),
        ("predict --config=stereo_baseline --input=. --output=. --calibration=no", "no does not"),
        ("select --input=. --weights=nowhere .", "nowhere does not exist"),
        ("sweep --config=kity", "No config"),
    ],
)
def test_a_mistaken_path_is_answered_without_importing_jax(arguments, answer):
    command = [sys.executable, "-X", "importtime", "-m", "depth_motion", *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True, cwd=helpers.REPOSITORY)
    assert answer in result.stdout + result.stderr
    assert "jax" not in result.stderr


def test_help_imports_no_jax():
    command = [sys.executable, "-X", "importtime", helpers.REPOSITORY / "run_train.py", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--workdir" in result.stdout
    assert "jax" not in result.stderr


def test_the_benchmark_imports_no_data_library():
    code = "import sys, benchmarks.gpu; print(*sys.modules)"
    modules = subprocess.check_output(
        [sys.executable, "-c", code], cwd=helpers.REPOSITORY, text=True
    )
    assert not {"tensorflow_datasets", "grain", "av"} & set(modules.split())


def test_a_damaged_checkpoint_gives_no_traceback(workdir, tmp_path):
    shutil.copytree(workdir / "checkpoints", tmp_path / "checkpoints")
    for path in (tmp_path / "checkpoints/4/params").rglob("d/*"):
        path.write_bytes(b"junk")
    _, errors = helpers.script("eval", f"--workdir={tmp_path}").communicate()
    assert "error: Cannot read the checkpoint" in errors
    assert "Traceback" not in errors


def test_the_predict_script(workdir, tmp_path):
    image = helpers.save(tmp_path / "photo.jpg", helpers.frames(1)[0])
    process = helpers.script(
        "predict", f"--workdir={workdir}", f"--input={image}", f"--output={tmp_path}"
    )
    assert "Wrote depth (relative)" in process.communicate()[0]
    assert (tmp_path / "photo_depth.npy").exists()


@pytest.mark.parametrize("command", ["train", "eval", "predict", "select", "sweep", "export"])
def test_every_command_takes_absls_flags(command, tmp_path, monkeypatch):
    needed = {
        "predict": "--workdir=w\n--input=i\n--output=o",
        "select": "--input=i\ncandidate",
        "export": "--workdir=w\n--output=o",
    }
    text = f"# A comment.\r\n{needed.get(command, '--config=kitti')}\r\n\r\n--config.seed=3\r\n"
    flagfile, seen = helpers.save(tmp_path / "flags", text), []
    monkeypatch.setattr(cli._COMMANDS[command], "run", lambda _, overrides: seen.append(overrides))
    with flagsaver.flagsaver():
        words = ["--logtostderr", "--verbosity", "1", "--noalsologtostderr"]
        cli.main([command, *words, f"--flagfile={flagfile}", "--config.data.flip"])
        assert logging.get_verbosity() == 1
    assert seen == [{"seed": "3", "data.flip": "true"}]


def test_jaxs_flags_take_effect_and_the_full_help_lists_them():
    code = (
        "import jax; from depth_motion import cli; "
        "cli.train.run = lambda *_: print(jax.device_count(), jax.config.jax_debug_nans); "
        "cli.main('train --config=demo --jax_num_cpu_devices=5 --jax_debug_nans'.split()); "
        "cli.main(['eval', '--helpfull'])"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=helpers.REPOSITORY, text=True
    )
    assert printed.startswith("5 True")
    assert all(flag in printed for flag in ("--follow", "--verbosity", "jax_debug_nans"))
