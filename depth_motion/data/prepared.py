"""Prepared data on disk: opening any release's, and preparing it first if there is none."""

import contextlib
import dataclasses
import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from absl import logging

from depth_motion.data import runs
from depth_motion.data.runs import Run
from depth_motion.data.sources import Frame, Request, Source
from depth_motion.errors import explaining
from depth_motion.io import buckets, files

_COMPLETE = "dataset_info.json"


@dataclasses.dataclass(frozen=True)
class Frames:
    """A prepared dataset, read from disk one record at a time."""

    records: Any  # A sequence of stored frames.
    decode: Callable[[Any], Frame]
    runs: list[Run]
    videos: list[str]
    folder: str

    @classmethod
    def of(cls, frames: list[Frame]) -> "Frames":
        """One run of frames that are in memory, and its own stereo partner."""
        return cls(frames, dict, [Run("memory", 0, 0, 0, len(frames), "memory")], ["memory"], "")

    def __getitem__(self, index: int) -> Frame:
        with _naming_damage(self.folder):
            return self.decode(self.records[index])

    def by_shot(self) -> Iterator[tuple[str, Frame]]:
        """Every frame in order, with the name of its shot."""
        for run in self.runs:
            yield from ((run.shot, self[run.start + offset]) for offset in range(run.length))

    def spread(self, count: int) -> list[Frame]:
        """Up to `count` frames, evenly spaced."""
        return [self[i] for i in self.spread_indices(count)]

    def spread_indices(self, count: int) -> range:
        """The places of those frames."""
        return range(0, len(self.records), -(-len(self.records) // count))


def open_or_prepare(source: Source, request: Request, name: str, data_dir: Path) -> Frames:
    """ArrayRecord needs a disk, so data in a bucket is prepared in and read from a local copy."""
    import tensorflow_datasets as tfds

    from depth_motion.data import features
    from depth_motion.data.builder import SPLIT, DepthMotionFrames

    decoders = {str(DepthMotionFrames.VERSION): features.decode, "1.0.0": features.decode_format_1}
    local_dir, within = buckets.local_copy(data_dir), f"{DepthMotionFrames.name}/{name}"
    folder, shared = local_dir / within, data_dir / within
    # Runs that start together on the same data wait for one of them to prepare it.
    with files.locked(local_dir / f".locks/{name}"), _quiet():
        buckets.forget_listings(shared)
        held = (v for v in decoders for home in (folder, shared) if (home / v / _COMPLETE).exists())
        if not (version := next(held, None)):
            version = next(iter(decoders))
            shutil.rmtree(folder / version, ignore_errors=True)  # A copy that was cut short.
            with _naming_damage(str(folder)):
                builder = DepthMotionFrames(source, request, name, local_dir)
            builder.download_and_prepare()
        for origin, target in ((shared, folder), (folder, shared)):
            if folder != shared and not (target / version / _COMPLETE).exists():
                buckets.copy_folder(origin / version, target / version, last=_COMPLETE)

        with _naming_damage(str(folder)):
            stored = tfds.builder_from_directory(folder / version)
            raw = tfds.decode.DeserializeMethod.RAW_BYTES
            records = stored.as_data_source(SPLIT, deserialize_method=raw)
            metadata = json.loads((folder / version / "metadata.json").read_bytes())
            index = metadata.get(SPLIT, metadata)  # Format 1.0.0 has no other split.
            found = runs.from_json(index["runs"])
            return Frames(records, decoders[version], found, index["videos"], str(folder))


def _naming_damage(folder: str) -> contextlib.AbstractContextManager[None]:
    return explaining(
        f"The prepared data in {folder} is damaged ({{cause}}). Remove that folder, and it is "
        "prepared again."
    )


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """tfds announces downloads that do not happen, and warns of every new dataset."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity(logging.ERROR if verbosity == logging.WARNING else verbosity)
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
