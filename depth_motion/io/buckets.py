"""Buckets, for the libraries that can use only a local disk."""

import os
from pathlib import Path

from depth_motion import runtime
from depth_motion.io import files


def local_copy(path: Path) -> Path:
    """Where this host keeps its copy of something in a bucket. A local path is its own."""
    if not files.is_remote(path):
        return path
    return runtime.cache_home() / "buckets" / os.fspath(path).replace("://", "/")


def copy(source: Path, target: Path) -> None:
    """Copies a file. It is never seen half written."""
    with files.replacing(target) as partial:
        partial.write_bytes(source.read_bytes())


def move(source: Path, target: Path) -> None:
    """Moves a local file, perhaps into a bucket."""
    if files.is_remote(target):
        copy(source, target)
        source.unlink()
    else:
        source.replace(target)


def copy_folder(source: Path, target: Path, last: str) -> None:
    """Copies the files of a folder. The one named `last` shows that all have arrived."""
    target.mkdir(parents=True, exist_ok=True)
    for path in sorted(source.iterdir(), key=lambda path: path.name == last):
        copy(path, target / path.name)


def forget_listings(path: Path) -> None:
    """A bucket's driver keeps each listing for good, and so misses what other processes write."""
    if files.is_remote(path):
        from etils.epath import backend

        backend.fsspec_backend.fs(path).invalidate_cache()
