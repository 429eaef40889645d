"""The names that a prediction will write, so that it can be refused before the work."""

import bisect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from depth_motion.errors import UserError
from depth_motion.io import files, records
from depth_motion.io.inputs import Item
from depth_motion.io.sinks import video_suffix
from depth_motion.tasks import TASKS
from depth_motion.tasks.contract import Files

# An input, its formats by name, and the kind of its record, which is STEM_KIND.json.
Plan = tuple[Item, Mapping[str, Files], str]
KIND_3D = "3d"


def records_of(item: Item, folder: Path) -> list[Path]:
    """Every record that may list an output of this input's name."""
    kinds = {KIND_3D, *(next(iter(task.formats)) for task in TASKS.values())}
    return [folder / f"{item.stem}_{kind}.json" for kind in sorted(kinds)]


def refuse_conflicts(folder: Path, plans: Sequence[Plan], every_frame: bool) -> None:
    """Refuses to replace an input, or anything else that is not an output of ours."""
    if not folder.is_dir():
        return
    present = sorted(path.name for path in files.list_files(folder))
    inputs = {_identity(path) for item, *_ in plans for path in item.files}
    for item, formats, kind in plans:
        taken = list(_taken(folder, present, item, formats.values(), every_frame))
        for path in taken:
            if path.exists() and _identity(path) in inputs:
                raise UserError(f"{path} is an input. Choose another --output folder.")
        records.refuse_foreign(
            [folder / f"{item.stem}_{kind}.json", *taken], records_of(item, folder)
        )


def _taken(
    folder: Path, present: list[str], item: Item, formats: Iterable[Files], every_frame: bool
) -> Iterator[Path]:
    for pictures, others, whole, keeps_sound, *_ in formats:
        of_frame = endings = [*(f"{suffix}.png" for suffix in pictures), *others]
        if item.is_clip:
            container = video_suffix(item, keeps_sound)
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
            if ending.endswith("/"):
                yield from filter(Path.is_file, (folder / (item.stem + ending)).rglob("*"))
        if item.is_clip and every_frame and (frames := folder / f"{item.stem}_frames").is_dir():
            yield from (path for ending in of_frame for path in frames.glob(f"*{ending}"))


def _identity(path: Path) -> tuple[int, int]:
    """The same for every name of a file, whatever the links or the letters' case."""
    status = path.stat()
    return status.st_dev, status.st_ino
