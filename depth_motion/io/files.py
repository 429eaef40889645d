"""Text files, folder listings and safe writing."""

import contextlib
import json
import os
import re
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, cast

from depth_motion.errors import UserError, explaining


def location(path: str | os.PathLike[str]) -> Path:
    """A local path, or a bucket's such as gs://bucket/run behind the same interface."""
    if not is_remote(path):
        return Path(path).expanduser()
    from etils import epath

    with explaining(f"Cannot reach {path} ({{cause}}). For gs://, run ./install.sh gcs."):
        epath.backend.fsspec_backend.fs(path)
    return cast(Path, epath.Path(path))


def resolved(path: Path) -> Path:
    """Absolute and without links."""
    return path if is_remote(path) else path.resolve()


def is_remote(path: str | os.PathLike[str]) -> bool:
    """Whether it names a bucket."""
    return "://" in os.fspath(path)


def size(path: Path) -> int:
    """In bytes."""
    return _status(path)[0]


def signature(path: Path) -> str:
    """Changes when the file does."""
    return "{} {} {}".format(path, *_status(path))


@contextlib.contextmanager
def locked(path: Path, refusal: str = "") -> Iterator[None]:
    """Holds a lock; waits for it, unless there is a `refusal` to raise. Buckets have no locks."""
    import filelock

    with contextlib.ExitStack() as held:
        try:
            if not is_remote(path):
                held.enter_context(filelock.FileLock(path).acquire(blocking=not refusal))
        except filelock.Timeout:
            raise UserError(refusal) from None
        yield


@contextlib.contextmanager
def reading(path: Path, *faults: type[Exception]) -> Iterator[None]:
    """Reports a failure to open or parse `path` as the user's error."""
    unreadable: tuple[type[Exception], ...] = (OSError, ValueError, *faults)
    try:
        yield
    except FileNotFoundError as error:
        raise UserError(f"{path} is missing.") from error
    except KeyError as error:
        raise UserError(f"{path} lacks the entry {error}.") from error
    except unreadable as error:
        raise UserError(f"Cannot read {path}: {error}") from error


def read_lines(path: Path) -> list[str]:
    """The stripped lines that are not blank, whatever the line ends or byte-order mark."""
    with reading(path):
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    return [line.strip() for line in lines if line.strip()]


def read_json(path: Path) -> Any:
    """The file's value."""
    with reading(path):
        return json.loads(path.read_bytes())


def write_json(path: Path, value: Any) -> None:
    """Writes indented JSON."""
    with replacing(path) as partial:
        partial.write_text(json.dumps(value, indent=2) + "\n")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a hidden path to write to, which becomes `path` only once it is complete."""
    if is_remote(path):  # An object appears all at once, but not every writer can reach a bucket.
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, path.name)
            path.write_bytes(Path(folder, path.name).read_bytes())
        return
    partial = path.with_name(f".partial.{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def list_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The visible files with these suffixes in any case, with numbers in numeric order."""
    with reading(folder):
        paths = [path for path in folder.iterdir() if path.suffix.lower() in suffixes]
    return sorted((path for path in paths if not path.name.startswith(".")), key=natural_order)


def folders(root: Path, seen: set[Path] | None = None) -> Iterator[Path]:
    """The root and the visible folders under it, through links but never twice."""
    seen = set() if seen is None else seen
    if not root.is_dir() or resolved(root) in seen:
        return
    seen.add(resolved(root))
    yield root
    with reading(root):
        children = sorted(path for path in root.iterdir() if path.is_dir())
    for child in children:
        if not child.name.startswith((".", "__MACOSX")):
            yield from folders(child, seen)


def walk(root: Path, suffixes: Collection[str]) -> Iterator[Path]:
    """`list_files` at every depth."""
    for folder in folders(root):
        yield from list_files(folder, suffixes)


def natural_order(name: Path | str) -> list[str | int]:
    """A sort key that puts 2 before 10."""
    parts = re.split(r"([0-9]+)", str(name))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _status(path: Path) -> tuple[int, int]:
    status: Any = path.stat()
    if is_remote(path):
        return status.length, status.mtime
    return status.st_size, status.st_mtime_ns
