"""The names that a prediction will write, so that it can be refused before the work."""

import bisect
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from depth_motion.errors import UserError
from depth_motion.inference.conversion import FORMATS
from depth_motion.inference.inputs import Item
from depth_motion.inference.sinks import video_suffix
from depth_motion.io import files, records

Plan = tuple[Item, Sequence[str], str]  # An input, its formats and the kind of its record.
# Of each format: the pictures, which for a clip are videos; a frame's other files; a clip's own.
_ENDINGS = {
    "depth": (["_depth"], ["_depth.npy"], []),
    "depth16": ([], ["_depth16.png"], []),
    "points": ([], ["_points.ply"], ["_points.ply"]),
    "motion": (["_motion"], ["_motion.npy"], []),
    "trajectory": ([], [], ["_trajectory_tum.txt", "_trajectory_kitti.txt"]),
    "disparity": (["_disparity", "_valid"], ["_disparity.npy"], []),
    "right": (["_right"], ["_disparity.npy", "_disparity.png"], []),
}


def records_of(item: Item, folder: Path) -> list[Path]:
    """Every record that may list an output of this input's name."""
    return [folder / f"{item.stem}_{kind}.json" for kind in records.KINDS]


def refuse_conflicts(folder: Path, plans: Sequence[Plan], every_frame: bool) -> None:
    """Refuses to replace an input, or anything else that is not an output of ours."""
    if not folder.is_dir():
        return
    present = sorted(path.name for path in files.list_files(folder))
    inputs = {_identity(path) for item, *_ in plans for path in item.files}
    for item, formats, kind in plans:
        taken = list(_taken(folder, present, item, formats, every_frame))
        for path in taken:
            if path.exists() and _identity(path) in inputs:
                raise UserError(f"{path} is an input. Choose another --output folder.")
        records.refuse_foreign(
            [folder / f"{item.stem}_{kind}.json", *taken], records_of(item, folder)
        )


def _taken(
    folder: Path,
    present: list[str],
    item: Item,
    formats: Iterable[str],
    every_frame: bool,
) -> Iterator[Path]:
    for name in formats:
        pictures, others, whole = _ENDINGS.get(name) or ([FORMATS[name].suffix], [], [])
        of_frame = endings = [*(f"{suffix}.png" for suffix in pictures), *others]
        if item.is_clip:
            container = video_suffix(item, keeps_sound=name in FORMATS or name == "right")
            endings = [*(suffix + container for suffix in pictures), *whole]
        for ending in endings:
            # Names are sorted, so that a large folder is not searched once for each input.
            start, star, end = ending.partition("*")
            low, high = (
                bisect.bisect_left(present, item.stem + start + last) for last in ("", "\U0010ffff")
            )
            yield from (
                folder / own
                for own in present[low:high]
                if own.endswith(end) and (star or own == item.stem + start)
            )
        if item.is_clip and every_frame and (frames := folder / f"{item.stem}_frames").is_dir():
            yield from (path for ending in of_frame for path in frames.glob(f"*{ending}"))


def _identity(path: Path) -> tuple[int, int]:
    """The same for every name of a file, whatever the links or the letters' case."""
    status = path.stat()
    return status.st_dev, status.st_ino
