"""Times the way to the first step on a KITTI tree of full size, made of links to a few frames.

python -m benchmarks.whole_kitti KITTI_RAW SPLITS [--tree=DIR] [--config.KEY=VALUE ...]

KITTI_RAW needs one training drive, and for scoring one test drive. SPLITS holds the published
lists, which give the 32 training drives their lengths. With --tree, the tree is kept there.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.inputs import link
from depth_motion.data.readers import kitti_splits
from depth_motion.io import files, images

_REPOSITORY = Path(__file__).resolve().parent.parent
_KINDS = {
    "image_02/data": images.suffixes(),
    "image_03/data": images.suffixes(),
    "oxts/data": (".txt",),
    "velodyne_points/data": (".bin",),
}


def lengths(*lists: Path) -> dict[str, int]:
    """Of each listed drive. Its last listed frame has one after it."""
    found: dict[str, int] = {}
    for path in lists:
        for (drive, _), numbers in kitti_splits.read_list(path).items():
            found[drive] = max(found.get(drive, 0), max(numbers) + 2)
    return found


def link_drives(tree: Path, original: Path, drives: dict[str, int]) -> None:
    """Each drive repeats the original's files until it has its length."""
    for date in {drive[:10] for drive in drives}:
        for path in original.parent.glob("calib_*.txt"):
            if not (tree / date / path.name).exists():
                link(tree / date / path.name, path)
    for kind, suffixes in _KINDS.items():
        paths = files.list_files(original / kind, suffixes)
        for drive, length in drives.items():
            for number in range(length):
                path = paths[number % len(paths)]
                link(tree / drive[:10] / drive / kind / f"{number:010d}{path.suffix}", path)


def build(tree: Path, samples: Path, splits: Path) -> None:
    """Test drives repeat a test drive, so that nothing trained on is scored."""
    drives = sorted(samples.glob("*/*_sync"))
    for names, lists in (
        (kitti_splits.TRAINING_DRIVES, splits.glob("eigen_zhou/*_files.txt")),
        (kitti_splits.TEST_DRIVES, splits.glob("test_files_eigen.txt")),
    ):
        if originals := [drive for drive in drives if drive.name in names]:
            link_drives(tree, originals[-1], lengths(*lists))


def measure(title: str, words: list[str], caches: Path, until: str) -> None:
    """Runs a script until it prints a line that starts so, and reports the time and memory."""
    weights = os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))
    folders = {"XDG_CACHE_HOME": str(caches), "TFDS_DATA_DIR": str(caches), "HF_HOME": weights}
    command, start = [sys.executable, *words], time.monotonic()
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, cwd=_REPOSITORY, env=os.environ | folders
    )
    seconds = None
    for line in process.stdout or ():
        print("   ", line, end="", flush=True)
        if seconds is None and line.startswith(until):
            seconds = time.monotonic() - start
        if line.startswith("Expected time"):
            process.terminate()
    usage = os.wait4(process.pid, 0)[2]
    if seconds is None:
        raise SystemExit(f"{' '.join(command)} failed.")
    print(f"{title}: {seconds:.0f} s, {usage.ru_maxrss / 2**20:.2f} GiB at most", flush=True)


def main() -> None:
    """Parses the flags and prints the report."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("samples", type=Path)
    parser.add_argument("splits", type=Path)
    parser.add_argument("--tree", type=Path)
    flags, overrides = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        tree, caches = (flags.tree or Path(scratch, "tree")).resolve(), Path(scratch, "caches")
        if not tree.exists():
            build(tree, flags.samples, flags.splits)
        workdir = f"--workdir={scratch}/run"
        data = [f"--config.data.root={tree}", f"--config.data.splits_dir={flags.splits.resolve()}"]
        train = ["run_train.py", "--config=configs/kitti.py", workdir, *data, *overrides]
        measure("From nothing to the first step", train, caches, until="step ")
        measure("The same command again", train, caches, until="step ")
        measure("Scoring", ["run_eval.py", workdir], caches, until="Wrote")


if __name__ == "__main__":
    main()
