"""Prepared data on disk: opening any release's, and preparing it first if there is none."""

import contextlib
import dataclasses
import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from depth_motion import progress
from depth_motion.data.segments import Segment, from_json
from depth_motion.data.sources import Frame, Request, Source
from depth_motion.errors import UserError, explaining
from depth_motion.io import buckets, files

_COMPLETE = "dataset_info.json"


@dataclasses.dataclass(frozen=True)
class Frames:
    """A prepared dataset, read from disk one record at a time."""

    records: Any  # A sequence of stored frames.
    decode: Callable[[Any], Frame]
    segments: list[Segment]
    videos: list[str]
    folder: str
    content: str = ""  # A digest of what its source's files hold.
    # Adds what is not stored to a frame of that shot, when the frames are read in order.
    annotate: Callable[[str, Frame], Frame] = lambda shot, frame: frame
    order: Sequence[str] = ()  # The names in a published list, whether they are here or not.

    @classmethod
    def of(cls, frames: list[Frame]) -> "Frames":
        """One segment of frames that are in memory, and its own stereo partner."""
        return cls(
            frames, dict, [Segment("memory", 0, 0, 0, len(frames), "memory")], ["memory"], ""
        )

    def __getitem__(self, index: int) -> Frame:
        with _naming_damage(self.folder):
            return self.decode(self.records[index])

    def by_shot(self) -> Iterator[tuple[str, Frame]]:
        """Every frame in order, with the name of its shot."""
        for segment in self.segments:
            yield from ((segment.shot, frame) for frame in self.of_segment(segment))

    def of_segment(self, segment: Segment) -> Iterator[Frame]:
        """Its frames, each with its "number" and a "name"."""
        for offset in range(segment.length):
            number = segment.first_number + offset
            known = {"number": number, "name": f"{segment.shot}/{number}"}
            yield self.annotate(segment.shot, self[segment.start + offset] | known)

    def spread(self, count: int) -> list[Frame]:
        """Up to `count` frames, evenly spaced."""
        return [self[i] for i in self.spread_indices(count)]

    def spread_indices(self, count: int) -> range:
        """The places of those frames."""
        return range(0, len(self.records), -(-len(self.records) // count))


def open_or_prepare(
    source: Source, request: Request, name: str, content: str, data_dir: Path
) -> Frames:
    """ArrayRecord needs a disk, so data in a bucket is prepared in and read from a local copy."""
    import tensorflow_datasets as tfds

    from depth_motion.data import features
    from depth_motion.data.builder import SPLIT, DepthMotionFrames

    local_dir, within = buckets.local_copy(data_dir), f"{DepthMotionFrames.name}/{name}"
    folder, shared = local_dir / within, data_dir / within
    decoders = {str(DepthMotionFrames.VERSION): features.decode, "1.0.0": features.decode_format_1}

    def complete(home: Path) -> tuple[str, dict[str, Any]] | None:
        """The version that is there, with its index, unless the files have changed since."""
        for version in (own for own in decoders if (home / own / _COMPLETE).exists()):
            with _naming_damage(str(home)):
                metadata = json.loads((home / version / "metadata.json").read_bytes())
            index = metadata.get(SPLIT, metadata)  # Format 1.0.0 has no other split.
            return (version, index) if index.get("content", content) == content else None
        return None

    buckets.forget_listings(shared)
    if folder != shared or not complete(folder):  # Otherwise the cache may well be read-only.
        # Jobs that start together on the same data wait for one of them to prepare it.
        with _naming_disk(local_dir), files.locked(local_dir / f".locks/{name}"):
            if not (complete(folder) or complete(shared)):
                shutil.rmtree(folder / next(iter(decoders)), ignore_errors=True)
                DepthMotionFrames(source, request, name, local_dir).download_and_prepare()
            for origin, target in ((shared, folder), (folder, shared)):
                if (held := complete(origin)) and not complete(target):
                    buckets.copy_folder(origin / held[0], target / held[0], last=_COMPLETE)

    with _naming_damage(str(folder)):
        version, index = complete(folder) or ("", {})
        raw = tfds.decode.DeserializeMethod.RAW_BYTES
        stored = tfds.builder_from_directory(folder / version)
        records, found = (
            stored.as_data_source(SPLIT, deserialize_method=raw),
            from_json(index["runs"]),
        )
    if skipped := index.get("skipped"):
        progress.notice(f"Leaving out {len(skipped)} bad frames: {progress.some(skipped)}")
    return Frames(records, decoders[version], found, index["videos"], str(folder), content)


@contextlib.contextmanager
def _naming_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Cannot prepare the data in {folder} ({error}). Make room there, or choose another "
            "--config.data.cache_dir."
        ) from error


def _naming_damage(folder: str) -> contextlib.AbstractContextManager[None]:
    return explaining(
        f"The prepared data in {folder} is damaged ({{cause}}). Remove that folder, and it is "
        "prepared again."
    )
