"""Nobody's file is replaced, no run is mistaken for another, and a hostile disk is survived."""

import errno
import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import depth_motion
from depth_motion import UserError, cli
from depth_motion.data import datasets
from depth_motion.inference.outputs import predict_files
from depth_motion.io import checkpoints, files
from depth_motion.tasks.contract import Options
from tests import helpers
from tests.helpers import STORED, film, frames, save, tiny
from tests.runs import tiny_config, write_data


@pytest.fixture(scope="module")
def model(workdir):
    return depth_motion.load(workdir)


def contents(folder):
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }


@pytest.mark.parametrize(
    "name", ["7_depth.npy", "7_depth.json", "v_depth.mp4", "v_frames/1_depth.npy"]
)
def test_a_file_that_we_did_not_write_is_never_replaced_and_no_work_is_begun(model, tmp_path, name):
    for number in (1, 7):
        save(tmp_path / f"in/{number}.png", frames(1)[0])
    film(tmp_path / "in/v.mp4", frames(2))
    save(tmp_path / "out" / name, '{"files": "mine"}')
    before = contents(tmp_path)
    with pytest.raises(UserError, match=f"Will not replace .*{name}"):
        predict_files(model, tmp_path / "in", tmp_path / "out", Options(frames=True))
    assert contents(tmp_path) == before


def test_our_outputs_are_replaced_whole_until_the_user_changes_one(model, tmp_path):
    clip = film(tmp_path / "v.mp4", frames(4))
    predict_files(model, tmp_path, tmp_path, Options(["depth"], frames=True))
    save(tmp_path / "v_frames/notes.txt", "mine")
    film(clip, frames(2, seed=1))
    predict_files(model, tmp_path, tmp_path, Options(["depth"], frames=True))
    own = {f"v_frames/00000{n}_depth.{kind}" for n in (0, 1) for kind in ("npy", "png")}
    assert contents(tmp_path).keys() == own | {
        "v.mp4",
        "v_depth.mp4",
        "v_depth.json",
        "v_frames/notes.txt",
    }
    np.save(tmp_path / "v_frames/000001_depth.npy", np.ones(3))
    with pytest.raises(UserError, match="Will not replace"):
        predict_files(model, clip, tmp_path, Options(["depth"], frames=True))


def test_another_format_of_the_same_input_adds_to_the_earlier_ones(model, tmp_path):
    picture = save(tmp_path / "a.png", frames(1)[0])
    for name in ("sbs", "anaglyph"):
        predict_files(model, picture, tmp_path / "out", options=Options([name]))
    assert contents(tmp_path / "out").keys() == {"a_3d.json", "a_LRF_Full_SBS.png", "a_redcyan.png"}


def test_a_record_cannot_have_a_file_elsewhere_removed(model, tmp_path):
    precious = save(tmp_path / "precious.txt", "mine")
    listed = dict.fromkeys(("../precious.txt", str(precious)), files.checksum(precious))
    save(tmp_path / "out/a_depth.json", json.dumps({"source": "", "files": listed}))
    predict_files(model, save(tmp_path / "a.png", frames(1)[0]), tmp_path / "out", Options())
    assert precious.exists()


def test_an_export_and_a_workdir_leave_a_users_json_alone(workdir, tmp_path):
    for name in ("depth.json", "config.json"):
        save(tmp_path / name, "{}")
    with pytest.raises(SystemExit, match=r"Will not replace .*depth\.json"):
        cli.main(["export", f"--workdir={workdir}", f"--output={tmp_path}"])
    with pytest.raises(UserError, match=r"Will not replace .*config\.json"):
        depth_motion.train(tiny(), tmp_path)
    assert set(contents(tmp_path).values()) == {b"{}"}


def test_sigterm_while_writing_leaves_nothing(tmp_path):
    clip, out = film(tmp_path / "v.mp4", frames(1) * 600), tmp_path / "out"
    words = (
        f"--workdir={STORED}/supervised_folder",
        f"--input={clip}",
        f"--output={out}",
        "--frames",
    )
    with helpers.script("predict", *words) as process:
        while process.poll() is None and not list(out.rglob("*.npy")):
            time.sleep(0.01)
        process.terminate()
        assert "Traceback" not in process.communicate()[1]
    assert (process.returncode, list(out.iterdir())) == (128 + signal.SIGTERM, [])


def test_a_run_knows_its_data_by_content(tmp_path):
    def train(day, steps):
        changes = {"train.num_steps": steps, "train.optimiser": "sgd", "model.dilations": "1"}
        depth_motion.train(tiny_config("stereo_kitti", tmp_path / day, changes), tmp_path / "run")

    write_data(tmp_path / "monday")
    train("monday", 1)
    (tmp_path / "monday").rename(tmp_path / "moved")
    train("moved", 2)
    before = contents(tmp_path / "run")
    path = write_data(tmp_path / "tuesday") / "pairs/image_2/000001_10.png"
    save(path, helpers.stereo_pair(9, (48, 96))[0])
    with pytest.raises(UserError, match="trained on other data"):
        train("tuesday", 2)
    assert contents(tmp_path / "run") == before


def test_a_file_that_changes_under_its_size_and_time_is_prepared_again(tmp_path):
    settings = {"name": "footage", "root": str(path := tmp_path / "a.bmp")}
    for picture in frames(2):
        os.utime(save(path, picture), (0, 0))
        assert (
            abs(np.int16(datasets.open_frames(settings, "train")[0]["image"]) - picture).mean() < 4
        )


def test_a_read_only_workdir_and_cache_are_scored(workdir, monkeypatch, capsys):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    datasets.open_frames(tiny().data, "test", truth="exact")
    monkeypatch.setattr("pathlib.Path.mkdir", refuse)
    monkeypatch.setattr(files, "locked", refuse)
    assert depth_motion.evaluate(workdir)["images"] == 7
    assert "median_scaled" in capsys.readouterr().out
    with pytest.raises(UserError, match=r"Cannot prepare .*Read-only file system.*cache_dir"):
        depth_motion.evaluate(workdir, {"data.scenes": 3})


@pytest.mark.parametrize("number", [524, errno.ENOSYS, errno.ENOLCK])
def test_work_goes_on_where_locks_are_refused(tmp_path, monkeypatch, caplog, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", refuse)
    with files.locked(save(tmp_path / "old.lock", ""), "refused"):
        assert "Cannot lock" in caplog.text


def test_a_wait_for_a_lock_is_announced(tmp_path, capsys):
    def wait():
        with files.locked(tmp_path / "lock"):
            print("Through")

    with files.locked(tmp_path / "lock"):
        (waiter := threading.Thread(target=wait)).start()
        while "Waiting for another process" not in (printed := capsys.readouterr().out):
            assert "Through" not in printed
    waiter.join()


def test_a_compiled_program_that_was_cut_short_is_replaced(tmp_path):
    def run():
        code = (
            "from depth_motion import runtime; runtime.prepare(); import jax; jax.jit(lambda: 1)()"
        )
        own = {
            "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }
        return subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | own, stderr=subprocess.STDOUT
        )

    run()
    (entry,) = tmp_path.glob("*lambda*-cache")
    entry.write_bytes(entry.read_bytes()[:20])
    assert run() == b""
    assert entry.stat().st_size > 100


def test_a_collapsed_or_barely_begun_run_is_refused_and_a_trial_says_what_it_is(
    workdir, model, tmp_path
):
    record, params = checkpoints.read_model(workdir)
    flat = {"step": 400, "health": {"depth_contrast": 0.01, "in_view_share": 0.9}}
    for name, changes, message in (
        ("flat", flat, "collapsed: depth_contrast"),
        ("begun", {"finished": False}, "stopped at step 4"),
    ):
        checkpoints.write_model(tmp_path / name, record | changes, params)
        with pytest.raises(UserError, match=message):
            depth_motion.load(tmp_path / name)
        assert depth_motion.evaluate(tmp_path / name)["images"] == 7
    predict_files(model, save(tmp_path / "a.png", frames(1)[0]), tmp_path, Options())
    assert (
        json.loads((tmp_path / "a_depth.json").read_text())["trial"] == "trained for only 4 steps"
    )


def test_an_earlier_releases_collapse_is_read_from_its_training_state(tmp_path):
    shutil.copytree(helpers.REPOSITORY / "tests/fixtures/workdir_format_1", tmp_path / "run")
    path = tmp_path / "run/checkpoints/4/record/metadata"
    record = json.loads(path.read_text())
    record["config"]["train"]["collapse_grace_steps"] = 0  # Four steps leave depth flat.
    path.write_text(json.dumps(record))
    with pytest.raises(UserError, match="collapsed: depth_contrast"):
        depth_motion.load(tmp_path / "run")
