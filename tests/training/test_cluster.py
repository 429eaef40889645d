"""Several processes, signals, SLURM and full disks."""

import contextlib
import json
import re
import resource
import shutil
import signal
import socket
import time

import jax
import numpy as np
import pytest

import depth_motion
from depth_motion import UserError
from depth_motion.data import pipeline
from depth_motion.io import checkpoints
from depth_motion.training import cluster
from tests import helpers
from tests.runs import TINY, tiny_config, write_data

NAME = "stereo_kitti"
STEPS = {"train.num_steps": 6, "train.optimiser": "sgd", "model.dilations": "1"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def alone(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    depth_motion.train(tiny_config(NAME, data, STEPS), folder)
    return folder


def start(data, workdir, *extra, config=NAME, **changes):
    flags = helpers.flags(TINY[NAME] | STEPS | {"data.root": data / "pairs"} | changes)
    return helpers.script(
        "train",
        f"--config={config}",
        f"--workdir={workdir}",
        *flags,
        *extra,
        JAX_NUM_CPU_DEVICES="1",
    )


def assert_same_weights(*workdirs):
    weights = (checkpoints.read_model(workdir)[1] for workdir in workdirs)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-6), *weights)


def test_processes_read_disjoint_parts_of_one_processs_batches():
    class Numbers(list):
        def __call__(self, index, rng):
            return index + rng.random()

    whole, *parts = (
        pipeline.batches(Numbers(range(8)), 4, 0, start=3, share=s)
        for s in ((0, 1), (0, 2), (1, 2))
    )
    for _ in range(3):
        np.testing.assert_array_equal(np.concatenate([next(part) for part in parts]), next(whole))


@contextlib.contextmanager
def two_processes(data, workdir, **changes):
    with socket.create_server(("127.0.0.1", 0)) as free:
        words = f"--coordinator=127.0.0.1:{free.getsockname()[1]}", "--num_processes=2"
    processes = [start(data, workdir, *words, f"--process_id={n}", **changes) for n in (0, 1)]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()


@pytest.mark.parametrize(("number", "told"), [(signal.SIGINT, 1), (signal.SIGTERM, 0)])
def test_a_signal_to_one_process_stops_them_all(data, tmp_path, number, told):
    with two_processes(data, tmp_path, **{"train.num_steps": 10**6}) as processes:
        next(line for line in processes[0].stdout if line.startswith("step"))
        processes[told].send_signal(number)
        for process in processes:
            printed, errors = process.communicate(timeout=120)
            assert (process.returncode, "Stopped and saved" in printed) == (128 + number, True), (
                errors
            )
            assert "leaked" not in errors
    assert not checkpoints.latest_record(tmp_path)["finished"]


def test_the_first_prepares_validates_and_evaluates_while_the_others_wait(data, tmp_path):
    """Each takes longer than JAX's barrier at shutdown, which is shortened here."""
    helpers.save(
        tmp_path / "slow.py",
        f"""
import time
from depth_motion import get_config as packaged
from depth_motion.data import preparation
from depth_motion.training import cluster, loop, validation

def slowed(function):
    return lambda *arguments: (print("slowed"), time.sleep(4), function(*arguments))[-1]

cluster._SHUTDOWN_SECONDS = 2
preparation.write_shards, loop.evaluate = slowed(preparation.write_shards), slowed(print)
validation.Validator.score = lambda self, record, *_: print("validated", record["step"])
get_config = lambda: packaged("{NAME}")
""",
    )
    changes = {"data.cache_dir": tmp_path, "train.evaluate_at_end": True}
    changes |= {"data.validation": 0.3, "train.validations": 2}
    with two_processes(data, tmp_path / "run", config=tmp_path / "slow.py", **changes) as processes:
        for process, count in zip(processes, (2, 0), strict=True):
            printed, errors = process.communicate(timeout=240)
            assert (process.returncode, printed.count("slowed")) == (0, count), errors
            assert re.findall(r"validated (\d+)", printed) == ["3", "6"][:count]


def test_two_processes_agree_with_one_and_write_one_checkpoint(data, alone, tmp_path):
    with two_processes(data, tmp_path) as processes:
        for process in processes:
            errors = process.communicate(timeout=240)[1]
            assert process.returncode == 0, errors
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["6"]
    assert len(list((tmp_path / "tensorboard").iterdir())) == 1
    assert_same_weights(tmp_path, alone)


def test_accumulating_gives_the_same_update_and_the_profiler_writes_a_trace(data, alone, tmp_path):
    changes = {"train.accumulate": 2, "train.profile_steps": 1}
    depth_motion.train(tiny_config(NAME, data, STEPS | changes), tmp_path)
    assert_same_weights(tmp_path, alone)
    assert list(tmp_path.glob("tensorboard/plugins/profile/*/*.pb"))


def test_sigterm_saves_and_the_run_resumes_on_more_devices(data, tmp_path):
    long = {"train.num_steps": 10**6, "train.log_seconds": 0.0}
    with start(data, tmp_path, **long) as process:
        next(line for line in process.stdout if line.startswith("step"))
        process.terminate()
        assert "Stopped and saved" in process.communicate()[0]
    record, _ = checkpoints.read_model(tmp_path)
    assert (process.returncode, record["finished"]) == (128 + signal.SIGTERM, False)

    words = [f"--workdir={tmp_path}", "--follow", "--config.eval.split=train"]
    with helpers.script("eval", *words) as follower:
        history = tmp_path / "eval/stereo_train_history.json"
        while follower.poll() is None and not history.exists():
            time.sleep(0.1)
        depth_motion.train(
            tiny_config(NAME, data, STEPS | {"train.num_steps": record["step"] + 2}), tmp_path
        )
        assert follower.wait(120) == 0, follower.stderr.read()
    assert list(json.loads(history.read_text())) == [str(record["step"]), str(record["step"] + 2)]


def test_a_full_disk_is_named_and_the_last_checkpoint_survives(data, alone, tmp_path):
    shutil.copytree(alone, tmp_path, dirs_exist_ok=True)
    with start(data, tmp_path, **{"train.num_steps": 9}) as process:
        next(line for line in process.stdout if line.startswith("Training on"))
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (2000, 2000))
        errors = process.communicate()[1]
    assert (process.returncode, errors.count("error: Cannot write")) == (1, 1), errors
    assert_same_weights(tmp_path, alone)
    depth_motion.train(tiny_config(NAME, data, STEPS | {"train.num_steps": 7}), tmp_path)
    assert checkpoints.latest_step(tmp_path) == 7


def test_fine_tuning_starts_from_another_workdir(data, alone, tmp_path):
    changes = STEPS | {
        "init_from": alone,
        "seed": 1,
        "train.num_steps": 1,
        "train.learning_rate": 1e-9,
    }
    depth_motion.train(tiny_config(NAME, data, changes), tmp_path / "tuned")
    assert_same_weights(tmp_path / "tuned", alone)
    with pytest.raises(UserError, match=r"config\.model\.width = 8, not 4"):
        depth_motion.train(
            tiny_config(NAME, data, changes | {"model.width": 4}), tmp_path / "other"
        )


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("LOCALID=0 STEP_TASKS_PER_NODE=1(x2) GPUS_ON_NODE=4", [0, 1, 2, 3]),
        ("LOCALID=0 NTASKS=2 NNODES=2", []),
        ("LOCALID=2 STEP_TASKS_PER_NODE=4(x2) GPUS_ON_NODE=4", [2]),
        ("LOCALID=1 STEP_TASKS_PER_NODE=4(x2),2 NODEID=2 GPUS_ON_NODE=4", [2, 3]),
        ("LOCALID=1 STEP_TASKS_PER_NODE=2 GPUS_ON_NODE=4 GPUS_PER_TASK=2 visible=2,3", [0, 1]),
        ("LOCALID=3 STEP_TASKS_PER_NODE=4 visible=3", [0]),
        ("JOB_ID=1", None),
    ],
)
def test_a_slurm_task_gets_its_share_of_the_gpus(settings, expected):
    names = {"visible": "CUDA_VISIBLE_DEVICES"}
    pairs = (word.split("=") for word in settings.split())
    environment = {names.get(key, f"SLURM_{key}"): value for key, value in pairs}
    assert cluster.slurm_devices(environment) == expected
