"""Which of KITTI raw's drives and frames train, validate and test."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from absl import logging

from depth_motion.data.readers import lists
from depth_motion.data.sources import Request, is_listed
from depth_motion.errors import UserError, one_of
from depth_motion.io import files

LEFT, RIGHT = "image_02", "image_03"
Listed = dict[tuple[str, str], set[int]]  # Frame numbers by drive and camera.


def _names(by_date: Mapping[str, tuple[int, ...]]) -> frozenset[str]:
    return frozenset(f"{date}_drive_{n:04d}_sync" for date, own in by_date.items() for n in own)


TEST_DRIVES = _names({
    "2011_09_26": (2, 9, 13, 20, 23, 27, 29, 36, 46, 48, 52, 56, 59, 64, 84, 86, 93, 96, 101,
                   106, 117),
    "2011_09_28": (2,),
    "2011_09_29": (71,),
    "2011_09_30": (16, 18, 27),
    "2011_10_03": (27, 47),
})  # fmt: skip
TRAINING_DRIVES = _names({
    "2011_09_26": (1, 5, 11, 14, 15, 17, 18, 19, 22, 28, 32, 35, 39, 51, 57, 61, 70, 79, 87, 91,
                   95, 104, 113),
    "2011_09_28": (1,),
    "2011_09_29": (4, 26),
    "2011_09_30": (20, 28, 33, 34),
    "2011_10_03": (34, 42),
})  # fmt: skip
# The raw drive of each odometry sequence, as that benchmark's development kit lists them.
ODOMETRY_DRIVES = {
    f"{number:02d}": f"2011_{date}_drive_{drive:04d}_sync"
    for number, (date, drive) in enumerate([
        ("10_03", 27), ("10_03", 42), ("10_03", 34), ("09_26", 67), ("09_30", 16), ("09_30", 18),
        ("09_30", 20), ("09_30", 27), ("09_30", 28), ("09_30", 33), ("09_30", 34),
    ])
}  # fmt: skip
ODOMETRY_TEST = ("09", "10")
_LISTS = {
    "train": "eigen_zhou/train_files.txt",
    "val": "eigen_zhou/val_files.txt",
    "test": "test_files_eigen.txt",
}


def includes(request: Request, drive: str) -> bool:
    """Whether a drive belongs to the requested split."""
    kind = one_of(
        ("eigen_zhou", "eigen", "all"), request.options["kitti_split"], "data.kitti_split"
    )
    if request.split == "test":
        return drive in TEST_DRIVES
    return drive not in TEST_DRIVES if kind == "all" else drive in TRAINING_DRIVES


def held_out(request: Request, found: Collection[str]) -> set[str]:
    """The drives that `data.held_out` keeps out of training and validation."""
    held: set[str] = set()
    for entry in request.options["held_out"].split(",") if request.split != "test" else ():
        named = {drive for drive in {*found, *TRAINING_DRIVES} if is_listed(drive, entry)}
        if entry.strip() == "odometry":
            named = {ODOMETRY_DRIVES[sequence] for sequence in ODOMETRY_TEST}
        if entry.strip() and not named:
            raise UserError(
                f"config.data.held_out names {entry!r}, which is no drive. It takes odometry, and "
                "drives by name or pattern, such as *09_26_drive_0005*."
            )
        held |= named
    return held


def overlap(trained: Iterable[str], scored: Iterable[str]) -> list[str]:
    """The scored shots whose drive is in a training video, as a raw drive or as a sequence."""

    def drive(name: str) -> str | None:
        if sequence := re.search(r"\bsequences/(\d\d)\b", name):
            return ODOMETRY_DRIVES.get(sequence[1], sequence[0])
        return next(iter(re.findall(r"2011_\d\d_\d\d_drive_\d{4}_sync", name)), None)

    seen = set(map(drive, trained)) - {None}
    return [shot for shot in scored if drive(shot) in seen]


def available(request: Request) -> tuple[str, ...]:
    """Only Zhou's lists keep validation frames out of training."""
    return tuple(_LISTS) if request.options["kitti_split"] == "eigen_zhou" else ("train", "test")


def listed(request: Request, downloads: Path) -> Listed | None:
    """The split's frames, if a list names them."""
    return read_list(list_path(request, downloads)) if has_list(request) else None


def has_list(request: Request) -> bool:
    """Otherwise the split is whole drives."""
    return request.split == "test" or request.options["kitti_split"] == "eigen_zhou"


def list_path(request: Request, downloads: Path) -> Path:
    """Of the requested split's list."""
    return lists.locate(_LISTS[request.split], request.splits_dir, downloads)


def nearest_to_published(request: Request, drives: Collection[str], downloads: Path) -> str:
    """What `kitti_split=auto` means for a tree with these drives."""
    published, others = TRAINING_DRIVES & {*drives}, {*drives} - TRAINING_DRIVES - TEST_DRIVES
    if request.split == "test" or not published:
        return "all"
    is_whole, folder = published == TRAINING_DRIVES, request.splits_dir
    if others and not is_whole:
        logging.warning(
            "Leaving out %d drives that published results do not train on, such as %s. To use "
            "them, pass --config.data.kitti_split=all.", len(others), min(others),
        )  # fmt: skip
    # Part of the tree gives no published result, so it does not wait for a download.
    if is_whole or (folder and (folder / _LISTS["train"]).exists()):
        try:
            read_list(lists.locate(_LISTS["train"], folder, downloads))
            return "eigen_zhou"
        except UserError as error:
            if folder and (folder / _LISTS["train"]).exists():
                raise
            logging.warning(
                "Training on every moving frame of the 32 drives, which is not the published "
                "list. %s", error,
            )  # fmt: skip
    return "eigen" if others else "all"


def read_list(path: Path) -> Listed:
    """The frames of `read_entries`."""
    numbers = defaultdict(set)
    for drive, camera, number in read_entries(path):
        numbers[drive, camera].add(number)
    return numbers


def read_entries(path: Path) -> list[tuple[str, str, int]]:
    """Each line's drive, camera and frame number.

    A line is `date drive number`, or `date/drive number side`, or an image's path.
    """
    entries = []
    for line in files.read_lines(path):
        words = line.replace("/", " ").split()
        side = words.pop() if words[1:] and words[-1] in ("l", "r") else "l"
        if len(words) < 3 or not (number := words[-1].partition(".")[0]).isdecimal():
            raise UserError(f"{path} has a line that names no drive and frame: {line!r}")
        entries.append((words[1], LEFT if side == "l" else RIGHT, int(number)))
    if not entries:
        raise UserError(f"{path} is empty. It should list a frame on each line.")
    return entries
