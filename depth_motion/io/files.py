"""Text files, folder listings and safe writing."""

import contextlib
import json
import os
import re
import tempfile
import zlib
from collections.abc import Collection, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, cast

from depth_motion import progress
from depth_motion.errors import Unreadable, UserError, explaining

_PART_BYTES = 2**16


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


def checksum(path: Path, samples: int = 0) -> str:
    """Of the size and the content; or, which is quicker, of that many parts of the content."""
    total, length = 0, size(path)
    step = max(length // samples, _PART_BYTES) if samples else _PART_BYTES
    with path.open("rb") as file:
        for start in range(0, length, step):
            file.seek(start)
            total = zlib.crc32(file.read(_PART_BYTES), total)
    return f"{length}-{total:08x}"


@contextlib.contextmanager
def locked(path: Path, refusal: str = "") -> Iterator[None]:
    """Holds a lock; waits for it, unless there is a `refusal` to raise.

    Buckets have no locks, and some clusters' file systems refuse them. Work then goes on without.
    """
    import filelock

    with contextlib.ExitStack() as held:
        if not is_remote(path):
            # A soft lock is a file that a killed job leaves behind, to be waited on for ever.
            lock = filelock.FileLock(path, fallback_to_soft=False)
            try:
                held.enter_context(lock.acquire(blocking=False))
            except filelock.Timeout:
                if refusal:
                    raise UserError(refusal) from None
                print(f"Waiting for another process, which holds {path}.", flush=True)
                held.enter_context(lock)
            except (OSError, NotImplementedError) as error:
                progress.notice(f"Cannot lock {path} ({error}), so start only one job on it.")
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
        raise Unreadable(f"Cannot read {path}: {error}") from error


def read_text(path: Path) -> str:
    """UTF-8, whatever the line ends or byte-order mark."""
    with reading(path):
        if b"\0" in (data := path.read_bytes())[:8]:
            raise UserError(f"{path} is UTF-16, or not text at all. Save it as UTF-8.")
        return "\n".join(data.decode("utf-8-sig").splitlines())


def read_lines(path: Path) -> list[str]:
    """The stripped lines that are not blank."""
    return [line.strip() for line in read_text(path).split("\n") if line.strip()]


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


def list_files(folder: Path, suffixes: Collection[str] | None = None) -> list[Path]:
    """The visible entries, or those with these suffixes in any case, with numbers in order."""
    with reading(folder):
        paths = [path for path in folder.iterdir() if not path.name.startswith(".")]
    paths = [path for path in paths if suffixes is None or path.suffix.lower() in suffixes]
    decimals = _has_decimals([path.stem for path in paths])
    return sorted(paths, key=lambda path: natural_order(path.name, decimals))


def _has_decimals(names: list[str]) -> bool:
    """Whether 1.5 comes after 1.25. It does not where 1.9 and 1.10 count frames."""
    fractions = {found for name in names for found in re.findall(r"\d\.(\d+)", name)}
    longer = [digits for digits in fractions if digits[1:]]
    is_count = any(x.endswith("0") for x in longer) and not any(x.startswith("0") for x in longer)
    return bool(fractions) and not is_count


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


def natural_order(name: str, decimals: bool = False) -> list[str | int | Decimal]:
    """A sort key that puts 2 before 10, and with `decimals` 0.25 before 0.3."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?)" if decimals else "([0-9]+)", name)
    number = Decimal if decimals else int
    return [number(part) if index % 2 else part for index, part in enumerate(parts)]


def _status(path: Path) -> tuple[int, int]:
    status: Any = path.stat()
    if is_remote(path):
        return status.length, status.mtime
    return status.st_size, status.st_mtime_ns
