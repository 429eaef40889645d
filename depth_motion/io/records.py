"""The record of what we wrote, so that our outputs are replaced whole and nobody else's ever are.

Each set of outputs has a JSON file beside it, whose "files" are their names and checksums.
"""

import contextlib
import glob
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from depth_motion.errors import UserError
from depth_motion.io import files

Facts = dict[str, Any]  # What a record says beside the files.
_OF_PREDICTION = re.compile(r".*_[a-z0-9]+\.json")  # The input's stem, then a kind.


def read(path: Path) -> Facts:
    """A record of ours. Anything else, or nothing, gives one that lists no files."""
    with contextlib.suppress(UserError):
        record = files.read_json(path) if path.is_file() else None
        is_record = isinstance(record, dict) and "source" in record
        if record and is_record and isinstance(record.get("files"), dict):
            return record
    return {"files": {}}


def unchanged(path: Path) -> set[Path]:
    """A record and those of its files that are still as we wrote them."""
    record, found = read(path), {path}
    for name, checksum in record["files"].items():
        file = path.parent / name
        is_inside = not PurePosixPath(name).is_absolute() and ".." not in PurePosixPath(name).parts
        is_plain = is_inside and file.is_file() and not file.is_symlink()
        if is_plain and files.checksum(file) == checksum:
            found.add(file)
    return found if "source" in record else set()


def written_in(folder: Path, paths: Collection[Path]) -> set[Path]:
    """Which of a folder's files are predictions of ours."""
    beside = [path for path in paths if _OF_PREDICTION.fullmatch(path.name)]
    if folder.name.endswith("_frames"):
        beside += folder.parent.glob(glob.escape(folder.name.removesuffix("frames")) + "*.json")
    if folder.parent.name.endswith("_colmap"):
        beside += folder.parents[1].glob(glob.escape(folder.parent.name[:-6]) + "*.json")
    return set().union(*map(unchanged, beside))


def refuse_foreign(paths: Iterable[Path], records: Iterable[Path]) -> None:
    """Refuses any of the paths that exists, unless one of the records vouches for it."""
    taken = {path for path in paths if path.exists() or path.is_symlink()}
    if foreign := sorted(taken and taken.difference(*map(unchanged, records))):
        more = f", nor {len(foreign) - 1} more," if foreign[1:] else ""
        raise UserError(
            f"Will not replace {foreign[0]}{more}: no record shows it as our output. Move it, "
            "or choose another --output folder."
        )


@contextlib.contextmanager
def publishing(
    record: Path, source: str, related: Collection[Path] = ()
) -> Iterator[tuple[Path, Facts]]:
    """Yields a hidden folder to write in, and the facts to add to. At the end all moves into place.

    What the record listed before is removed, unless it was made from the same `source`. The
    `related` records may vouch for files too.
    """
    folder, facts = record.parent, Facts()
    staging = folder / f".partial.{record.stem}"
    shutil.rmtree(staging, ignore_errors=True)  # Of a process that was killed.
    staging.mkdir(parents=True)
    try:
        yield staging, facts
        written = sorted(path for path in staging.rglob("*") if path.is_file())
        new = {folder / path.relative_to(staging): path for path in written}
        refuse_foreign([record, *new], [record, *related])
        before, earlier = read(record), unchanged(record) - {record} - new.keys()
        stale = set() if before.get("source") == source else earlier
        listed = {path: new.get(path, path) for path in [*sorted(earlier - stale), *new]}
        names = {p.relative_to(folder).as_posix(): files.checksum(own) for p, own in listed.items()}
        facts = (before if earlier - stale else {}) | facts | {"source": source, "files": names}
        files.write_json(staging / record.name, facts)
        # Old files go, the record comes, and then its files: whatever is there is always listed.
        for path in [*stale, *new]:
            path.unlink(missing_ok=True)
        for target, path in {record: staging / record.name, **new}.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)
        for emptied in {path.parent for path in stale} - {folder}:
            with contextlib.suppress(OSError):
                emptied.rmdir()
    finally:
        shutil.rmtree(staging, ignore_errors=True)
