import os
from pathlib import Path

import pytest

# Two simulated devices, so that every training test runs through real data parallelism.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")
# Most programs here run only a few times, and compile twice as fast like this.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")

import depth_motion
from depth_motion import runtime
from depth_motion.cli import process
from tests.helpers import tiny

process.set_up()
runtime.prepare()


def pytest_collection_modifyitems(items):
    """Each of two workers gets a half of the tests, and should begin it with one long run."""
    long = [item for item in items if item.path.name == "test_learning.py"]
    for number, item in enumerate(long):
        items.remove(item)
        items.insert(number * (len(items) + 1) // len(long), item)


@pytest.fixture(scope="session", autouse=True)
def scratch_data_dir(tmp_path_factory):
    os.environ["TFDS_DATA_DIR"] = str(tmp_path_factory.mktemp("tfds"))


@pytest.fixture(scope="session")
def workdir(tmp_path_factory, scratch_data_dir):
    """A tiny model after four steps on the rendered street. Tests must not change it."""
    folder = tmp_path_factory.mktemp("run")
    depth_motion.train(tiny(), folder)
    return folder


@pytest.fixture(scope="session")
def samples():
    """Samples of public datasets, which the repository may not hold."""
    folder = Path(os.environ.get("DEPTH_MOTION_SAMPLES", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip(
            "no real data: set DEPTH_MOTION_SAMPLES to a folder with kitti_raw/ and splits/"
        )
    return folder
