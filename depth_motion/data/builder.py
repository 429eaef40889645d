"""The tfds builder that stores any source's frames, once each and in order, in ArrayRecord."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from tqdm.auto import tqdm

from depth_motion.data import runs, transforms
from depth_motion.data.sources import Frame, Request, Shot, Source
from depth_motion.errors import UserError
from depth_motion.io import files, images
from depth_motion.io.arrays import decode_npz, encode_npz
from depth_motion.threads import in_parallel

SPLIT = "frames"
# A record's few numbers share one tensor, because tfds's cost is per feature. NaN is unknown.
_NUMBERS = {"source_size": (2,), "intrinsics": (4,), "baseline": (), "travel": ()}
_ARRAYS = ("mask", "depth", "object_motion", "world_from_camera", "disparity", "other_odds")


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
        return {SPLIT: self._generate_examples(files.location(dl_manager.download_dir))}

    def _generate_examples(self, downloads: Path) -> Iterator[tuple[int, Frame]]:
        source, request = self._source, self._request
        found: list[runs.Run] = []
        videos: dict[str, int] = {}
        count = 0
        # One queue for all shots, so that a dataset of single pictures uses every core too.
        jobs = ((shot, read) for shot in source.shots(request, downloads) for read in shot.readers)
        by_shot = itertools.groupby(in_parallel(self._read, jobs), itemgetter("shot"))
        drop_still = source.is_video and not request.truth
        min_shift = request.options.get("min_shift", 0)
        with tqdm(desc="Preparing", unit=" frames", disable=None) as bar:
            for shot, frames in by_shot:
                video = videos.setdefault(shot.video or shot.name, len(videos))
                for frame, starts in runs.mark_runs(frames, drop_still, source.unedited, min_shift):
                    if starts:
                        number, partner = frame["number"], shot.stereo_partner
                        found.append(runs.Run(shot.name, video, count, number, 0, partner))
                    found[-1].length += 1
                    yield count, frame["record"]
                    count += 1
                    bar.update()
        if not count and request.truth:
            raise UserError(
                f"No {request.split} frame in {request.root} has {request.truth} truth. "
                "docs/data.md says where that is read from."
            )
        if not count:
            raise UserError(f"{request.root} has no usable {request.split} frames. {source.help}")
        self.info.metadata.update(runs=list(map(dataclasses.asdict, found)), videos=list(videos))

    def _read(self, job: tuple[Shot, Callable[[], Frame]]) -> Frame:
        request, shot, frame = self._request, job[0], job[1]()
        name, size = f"frame {frame['number']} of {shot.name}", frame["image"].shape[:2]
        if missing := [field for field in request.fields if field not in frame]:
            raise UserError(
                f"This config needs {missing[0]!r} with every frame, but {name} has none. "
                "docs/data.md says which datasets give it."
            )
        for key in frame.keys() & {"mask", "depth", "right"}:
            if frame[key].shape[:2] != size:
                raise UserError(f"The {key} of {name} has another size.")
        truth = {"depth": frame.pop("depth")} if request.truth and "depth" in frame else {}
        frame = transforms.apply_view(frame, transforms.View(request.size or size))
        frame |= {**truth, "source_size": size}
        # A matcher would learn the artefacts of JPEG, and two views would not share them.
        return frame | {"shot": shot, "record": encode(frame, lossless="right" in frame)}


def encode(frame: Frame, lossless: bool = False) -> Frame:
    """A frame as tfds stores it."""
    numbers = [frame.get(key, np.full(shape, np.nan)) for key, shape in _NUMBERS.items()]
    arrays = {key: frame[key] for key in _ARRAYS if key in frame}
    rights = [frame["right"], *frame.get("other_rights", ())] if "right" in frame else []
    pictures = {
        f"right{index}": np.frombuffer(images.encode(right, lossless), np.uint8)
        for index, right in enumerate(rights)
    }
    return {
        "image": images.encode(frame["image"], lossless),
        "numbers": np.hstack(numbers).astype(np.float32),
        "arrays": encode_npz(arrays | pictures, pictures) if arrays or pictures else b"",
    }


def decode(record: Frame) -> Frame:
    """The inverse of `encode`."""
    frame: Frame = {"image": images.decode(record["image"])}
    numbers = record["numbers"]
    for key, shape in _NUMBERS.items():
        count = shape[0] if shape else 1
        if not np.isnan(numbers[0]):
            frame[key] = numbers[:count].reshape(shape)
        numbers = numbers[count:]
    if record["arrays"]:
        frame |= decode_npz(record["arrays"])
    if rights := [images.decode(frame.pop(key)) for key in list(frame) if key.startswith("right")]:
        frame["right"], *frame["other_rights"] = rights
    return frame
