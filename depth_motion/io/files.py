"""Text files, folder listings and safe writing."""

import contextlib
import json
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np

from depth_motion.errors import UserError


def location(path: str | os.PathLike[str]) -> Path:
    """A local folder or a bucket's, such as gs://bucket/run, behind `pathlib`'s interface."""
    from etils import epath

    return cast(Path, epath.Path(path).expanduser())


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


def folders(root: Path) -> Iterator[Path]:
    """The root and the visible folders under it, through links but never twice."""
    seen = set()
    for parent, children, _ in os.walk(root, followlinks=True):
        is_new = os.path.realpath(parent) not in seen
        seen.add(os.path.realpath(parent))
        visible = (name for name in children if is_new and not name.startswith(("__MACOSX", ".")))
        children[:] = sorted(visible)
        if is_new:
            yield Path(parent)


def walk(root: Path, suffixes: Collection[str]) -> Iterator[Path]:
    """`list_files` at every depth."""
    for folder in folders(root):
        yield from list_files(folder, suffixes)


def write_array(path: Path, array: np.ndarray) -> None:
    """Writes a .npy file."""
    with replacing(path) as partial:
        np.save(partial, array, allow_pickle=False)


def natural_order(name: Path | str) -> list[str | int]:
    """A sort key that puts 2 before 10."""
    parts = re.split(r"([0-9]+)", str(name))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
