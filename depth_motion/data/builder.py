"""The tfds builder that stores any source's frames, once each and in order, in ArrayRecord."""

import collections
import dataclasses
import io
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from tqdm.auto import tqdm

from depth_motion.data import runs, transforms
from depth_motion.data.sources import Frame, Request, Source
from depth_motion.errors import UserError
from depth_motion.io import images

SPLIT = "frames"
# A record's few numbers share one tensor, because tfds's cost is per feature. NaN is unknown.
_NUMBERS = {"source_size": (2,), "intrinsics": (4,), "baseline": (), "travel": ()}
_ARRAYS = ("mask", "depth", "object_motion", "world_from_camera")


class DepthMotionFrames(tfds.core.GeneratorBasedBuilder):
    """Frames resized for training, with any truth at its own size."""

    VERSION = tfds.core.Version("1.0.0")
    url_infos: dict[str, Any] = {}  # noqa: RUF012  # Otherwise tfds looks for a checksum file.

    def __init__(self, source: Source, request: Request, name: str, data_dir: Path) -> None:
        self._source, self._request = source, request
        config = tfds.core.BuilderConfig(name=name)
        super().__init__(data_dir=data_dir, config=config, file_format="array_record")

    def _info(self) -> tfds.core.DatasetInfo:
        count = sum(int(np.prod(shape)) for shape in _NUMBERS.values())
        features = {
            "image": tfds.features.Tensor(shape=(), dtype=np.bytes_),
            "numbers": tfds.features.Tensor(shape=(count,), dtype=np.float32),
            "arrays": tfds.features.Tensor(shape=(), dtype=np.bytes_),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(features),
            metadata=tfds.core.MetadataDict(),
            disable_shuffling=True,
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Iterator[tuple[int, Frame]]]:
        return {SPLIT: self._generate_examples(Path(dl_manager.download_dir))}

    def _generate_examples(self, downloads: Path) -> Iterator[tuple[int, Frame]]:
        source, request = self._source, self._request
        found: list[runs.Run] = []
        videos: dict[str, int] = {}
        count = 0
        with tqdm(desc="Preparing", unit=" frames", disable=None) as bar:
            for shot in source.shots(request, downloads):
                video = videos.setdefault(shot.video or shot.name, len(videos))
                frames = _in_parallel(lambda read, s=shot: self._read(read, s.name), shot.readers)
                for frame, starts in runs.mark_runs(frames, not request.truth, source.unedited):
                    if starts:
                        number, partner = frame["number"], shot.stereo_partner
                        found.append(runs.Run(shot.name, video, count, number, 0, partner))
                    found[-1].length += 1
                    yield count, frame["record"]
                    count += 1
                    bar.update()
        if not count:
            raise UserError(f"{request.root} has no usable {request.split} frames. {source.help}")
        self.info.metadata.update(runs=list(map(dataclasses.asdict, found)), videos=list(videos))

    def _read(self, read: Callable[[], Frame], shot: str) -> Frame:
        frame = read()
        if missing := [field for field in self._request.fields if field not in frame]:
            raise UserError(
                f"This config needs {missing[0]!r} with every frame, but frame {frame['number']} "
                f"of {shot} has none. docs/data.md says which datasets give it."
            )
        size = frame["image"].shape[:2]
        for key in frame.keys() & {"mask", "depth"}:
            if frame[key].shape != size:
                raise UserError(f"The {key} of frame {frame['number']} of {shot} has another size.")
        truth = {"depth": frame.pop("depth")} if "depth" in frame else {}
        frame = transforms.apply_view(frame, transforms.View(self._request.size))
        frame |= {**truth, "source_size": size}
        return frame | {"record": encode(frame)}


def encode(frame: Frame) -> Frame:
    """A frame as tfds stores it."""
    numbers = [frame.get(key, np.full(shape, np.nan)) for key, shape in _NUMBERS.items()]
    archive = io.BytesIO()
    if arrays := {key: frame[key] for key in _ARRAYS if key in frame}:
        np.savez_compressed(archive, allow_pickle=False, **arrays)
    return {
        "image": images.encode_jpeg(frame["image"]),
        "numbers": np.hstack(numbers).astype(np.float32),
        "arrays": archive.getvalue(),
    }


def decode(record: Frame) -> Frame:
    """The inverse of `encode`."""
    frame: Frame = {"image": images.decode_jpeg(record["image"])}
    numbers = record["numbers"]
    for key, shape in _NUMBERS.items():
        count = shape[0] if shape else 1
        if not np.isnan(numbers[0]):
            frame[key] = numbers[:count].reshape(shape)
        numbers = numbers[count:]
    if record["arrays"]:
        frame |= np.load(io.BytesIO(record["arrays"]), allow_pickle=False)
    return frame


def _in_parallel(function: Callable[..., Frame], items: Iterable[Any]) -> Iterator[Frame]:
    """Maps in order on every core, reading only a few items ahead."""
    workers = min(os.cpu_count() or 1, 16)
    pending: collections.deque[Future[Frame]] = collections.deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
