"""Times whole commands, start-up included, on a small input and on one ten times larger.

python -m benchmarks.commands KITTI_2015 WORKDIR...

Each workdir's model predicts and is exported. The pictures are KITTI 2015's, cropped to mixed
sizes. The small input runs twice: with an empty cache of compiled programs, then with a warm one.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from depth_motion.io import files, images

_COMMAND = [sys.executable, "-m", "depth_motion"]
_PREPARE = (
    "import sys; from depth_motion.data import datasets; datasets.open_frames("
    "{'name': 'footage', 'root': sys.argv[1], 'height': 128, 'width': 416}, 'train')"
)


def run(words: list[str], scratch: Path) -> tuple[float, float]:
    """Seconds, and peak memory in GiB. Prepared data is never reused."""
    caches = {"XDG_CACHE_HOME": str(scratch), "TFDS_DATA_DIR": tempfile.mkdtemp(dir=scratch)}
    start = time.perf_counter()
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, env=os.environ | caches)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(words)} failed.")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20


def report(name: str, count: int, words: Callable[[int], list[str]], scratch: Path) -> None:
    """One row. The rate is from the difference between the two inputs."""
    cache = Path(tempfile.mkdtemp(dir=scratch))
    cold, small, large = (run(words(n), cache) for n in (count, count, 10 * count))
    rate = 9 * count / max(large[0] - small[0], 1e-3)
    cells = f"{count:6}{cold[0]:8.1f}{small[0]:8.1f}{large[0]:8.1f}{rate:8.1f}"
    print(f"{name:<32}{cells}{small[1]:8.2f}{large[1]:8.2f}", flush=True)


def pictures(source: Path, count: int, scratch: Path, mixed: bool) -> str:
    """A folder of `count` PNG files."""
    folder = scratch / f"{source.name}_{count}_{mixed}"
    if not folder.exists():
        folder.mkdir()
        originals = itertools.cycle(files.list_files(source, (".png",)))
        for number, path in zip(range(count), originals, strict=False):
            if mixed:
                images.write_image(
                    folder / f"{number}.png",
                    images.read_image(path)[: 370 - number, : 1220 - number // 2],
                )
            else:
                (folder / f"{number}.png").symlink_to(path.resolve())
    return str(folder)


def time_workdir(workdir: Path, left: Path, right: Path, scratch: Path) -> None:
    """Prediction, conversion for a view-synthesis model, and export."""
    method = json.loads((workdir / "config.json").read_text())["method"]
    flags = [f"--workdir={workdir}", f"--output={scratch}/out"]

    def predict(count: int) -> list[str]:
        other = [
            "--right",
            pictures(right, count, scratch, True),
            "--config.stereo.disparities=128",
        ]
        words = [*_COMMAND, "predict", *flags, "--input", pictures(left, count, scratch, True)]
        return words + other * method.startswith("stereo")

    report(f"predict {method}", 1 if method.startswith("stereo") else 3, predict, scratch)
    if method.startswith("view"):
        report("convert to side by side", 3, lambda n: [*predict(n), "--formats=sbs"], scratch)
    seconds, memory = run([*_COMMAND, "export", *flags, "--size=1242x375"], scratch)
    print(f"{'export ' + method:<38}{seconds:8.1f}{'':24}{memory:8.2f}", flush=True)


def main() -> None:
    """Parses the flags and prints the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kitti", type=Path)
    parser.add_argument("workdirs", type=Path, nargs="*")
    flags = parser.parse_args()
    left, right = (next(flags.kitti.glob(f"**/image_{side}")) for side in (2, 3))
    titles = ("cold s", "warm s", "10x s", "rate/s", "GiB", "10x GiB")
    print(f"{'images':>38}" + "".join(f"{title:>8}" for title in titles))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)

        def frames(count: int) -> str:
            return pictures(left, count, scratch, mixed=False)

        report("prepare", 60, lambda n: [sys.executable, "-c", _PREPARE, frames(n)], scratch)
        report(
            "select",
            10,
            lambda n: [*_COMMAND, "select", f"--input={frames(n)}", frames(n)],
            scratch,
        )
        for workdir in flags.workdirs:
            time_workdir(workdir, left, right, scratch)


if __name__ == "__main__":
    main()
