"""Which of KITTI raw's drives and frames train, validate and test."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from absl import logging

from depth_motion.data.readers import lists
from depth_motion.data.sources import Request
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


def available(request: Request) -> tuple[str, ...]:
    """Only Zhou's lists keep validation frames out of training."""
    return tuple(_LISTS) if request.options["kitti_split"] == "eigen_zhou" else ("train", "test")


def listed(request: Request, downloads: Path) -> Listed | None:
    """The split's frames, if a list names them."""
    if request.split != "test" and request.options["kitti_split"] != "eigen_zhou":
        return None
    return read_list(list_path(request, downloads))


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
    """From lines of `date drive number`, of `date/drive number side`, or of image paths."""
    numbers = defaultdict(set)
    for line in files.read_lines(path):
        words = line.replace("/", " ").split()
        side = words.pop() if words[1:] and words[-1] in ("l", "r") else "l"
        if len(words) < 3 or not (number := words[-1].partition(".")[0]).isdecimal():
            raise UserError(f"{path} has a line that names no drive and frame: {line!r}")
        numbers[words[1], LEFT if side == "l" else RIGHT].add(int(number))
    if not numbers:
        raise UserError(f"{path} is empty. It should list a frame on each line.")
    return numbers
