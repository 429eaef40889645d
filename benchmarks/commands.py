"""Times every feature from start to exit, on a small input and on one ten times larger.

python -m benchmarks.commands KITTI_RAW_DRIVE KITTI_2015 [--runs=runs] [--only=PATTERN]

The small input runs with no compiled programs cached, then through each interface that has the
feature. Prepared data is never reused. The table is Markdown.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks import jobs
from benchmarks.inputs import Inputs
from benchmarks.jobs import Job

_REPOSITORY = Path(__file__).resolve().parent.parent
_LARGER = 10
_TITLES = "Count", "Cold", "First", "Installed", "Script", "Python", "10x", "A second", "GiB"


class Measured(NamedTuple):
    """One process."""

    seconds: float
    first_result: float  # Until a step is logged or a file is complete.
    gibibytes: float


def interfaces(job: Job) -> dict[str, list[str]]:
    """The words that start the job, by interface."""
    found = {}
    if job.command:
        name, *flags = job.command.split()
        found["Installed"] = [str(Path(sys.executable).with_name("depth-motion")), name, *flags]
        if (script := _REPOSITORY / f"run_{name}.py").exists():
            found["Script"] = [sys.executable, str(script), *flags]
    if job.python:
        found["Python"] = [sys.executable, "-c", f"import depth_motion as dm; {job.python}"]
    return found


def measure(words: list[str], compiled: Path) -> Measured:
    """Runs in an empty folder, with `compiled` as the cache of programs."""
    with tempfile.TemporaryDirectory() as folder:
        weights = os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))
        caches = {"XDG_CACHE_HOME": str(compiled), "TFDS_DATA_DIR": folder, "HF_HOME": weights}
        start = time.time()
        environment = os.environ | caches
        process = subprocess.Popen(words, stdout=subprocess.PIPE, cwd=folder, env=environment)
        moments = [time.time() for line in process.stdout or () if line.startswith(b"step ")]
        _, status, usage = os.wait4(process.pid, 0)
        end = time.time()
        if status:
            raise SystemExit(f"{' '.join(words)} failed.")
        moments += [path.stat().st_mtime for path in Path(folder, jobs.OUTPUT).glob("*")]
    return Measured(end - start, min(moments, default=end) - start, usage.ru_maxrss / 2**20)


def row(job_at: Callable[[int], Job], compiled: Path) -> dict[str, str]:
    """The cells by title. The rate is from the difference between the two inputs."""
    job, larger = job_at(1), job_at(_LARGER)
    main, *_ = words = interfaces(job)
    shutil.rmtree(compiled, ignore_errors=True)
    cold = measure(words[main], compiled)
    warm = {name: measure(own, compiled) for name, own in words.items()}
    small, large = warm[main], measure(interfaces(larger)[main], compiled)
    seconds = {"Cold": cold.seconds, "First": small.first_result, "10x": large.seconds}
    seconds |= {name: own.seconds for name, own in warm.items()}
    cells = {title: f"{value:.1f}" for title, value in seconds.items()}
    if job.count:
        rate = (larger.count - job.count) / (large.seconds - small.seconds)
        cells |= {"Count": str(job.count), "A second": f"{rate:.1f}"}
    return cells | {"GiB": f"{small.gibibytes:.1f}, {large.gibibytes:.1f}"}


def main() -> None:
    """Parses the flags and prints the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drive", type=Path)
    parser.add_argument("kitti2015", type=Path)
    parser.add_argument("--runs", type=Path, default=Path("runs"), help=f"with {jobs.CONFIGS}")
    parser.add_argument("--only", default="", help="a regular expression for the rows' names")
    flags = parser.parse_args()
    print("| |", " | ".join(_TITLES), "|\n" + "|---" * (len(_TITLES) + 1) + "|")
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Inputs(flags.drive, flags.kitti2015, Path(scratch))
        for config in jobs.CONFIGS:  # Scoring would replace the results in the originals.
            shutil.copytree(flags.runs / config, Path(scratch, "runs", config))
        for name, job_at in jobs.by_name(inputs, Path(scratch, "runs")):
            if re.search(flags.only, name):
                cells = row(job_at, Path(scratch, "compiled"))
                line = " | ".join([name, *(cells.get(title, "") for title in _TITLES)])
                print(f"| {line} |", flush=True)


if __name__ == "__main__":
    main()
