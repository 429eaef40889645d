"""The table of datasets, and opening one: prepared on first use, and again when it changes."""

import contextlib
import dataclasses
import hashlib
import itertools
import os
import statistics
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from absl import logging

from depth_motion.data.readers import (
    cityscapes,
    depth_pairs,
    footage,
    kitti,
    nyu,
    stereo_sets,
    stereo_video,
    street,
    triplets,
)
from depth_motion.data.runs import Run
from depth_motion.data.sources import Frame, Request, Shot, Source
from depth_motion.errors import UserError, choose, explaining, one_of
from depth_motion.io import files
from depth_motion.settings import DATA_FOLDERS

SOURCES = {
    "kitti_raw": kitti.SOURCE,
    "cityscapes": cityscapes.SOURCE,
    "triplets": triplets.SOURCE,
    "footage": footage.SOURCE,
    "street": street.SOURCE,
    "nyu": nyu.SOURCE,
    "depth_pairs": depth_pairs.SOURCE,
    "stereo_video": stereo_video.SOURCE,
    **stereo_sets.SOURCES,
}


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
        return [self[i] for i in range(0, len(self.records), -(-len(self.records) // count))]


def open_frames(
    settings: Mapping[str, Any], split: str, fields: tuple[str, ...] = (), truth: str = ""
) -> Frames:
    """Opens a split of the dataset that the config's `data` section names."""
    source, request = make_request(settings, split, fields, truth)
    data_dir = cache_dir(settings)
    fingerprint = _fingerprint(source, request, data_dir / "downloads")
    return _prepare(source, request, f"{settings['name']}_{split}_{fingerprint}", data_dir)


def make_request(
    settings: Mapping[str, Any], split: str, fields: tuple[str, ...] = (), truth: str = ""
) -> tuple[Source, Request]:
    """Checks the settings. Without a height and a width, images keep their size."""
    name = settings["name"]
    source = choose(SOURCES, name, "data.name")
    root = _path(settings["root"]) or _default_root(source, name, cache_dir(settings))
    if source.on_disk and not root.exists():
        raise UserError(f"{root} does not exist. {source.help} Or set --config.data.root.")
    validation = settings.get("validation", 0)
    one_of(("train", "test", "val") if validation else ("train", "test"), split, "eval.split")
    if validation and split != "test":
        source, split = _keeping_back(source, validation, wanted=split == "val"), "train"
    if truth and truth not in source.truths:
        raise UserError(f"The dataset {name} has no {truth} truth to score against.")

    return source, Request(
        root,
        split,
        tuple(sorted(fields)),
        truth,
        _stored_size(settings, for_scoring=bool(truth)),
        scenes=settings.get("scenes", 0),
        options={key: settings.get(key, default) for key, default in source.options.items()},
        **_folders(settings),
    )


def usual_aspect(settings: Mapping[str, Any]) -> float:
    """The median width over height of the first few training shots."""
    source, request = make_request(settings, "train")
    shots = itertools.islice(source.shots(request, cache_dir(settings) / "downloads"), 15)
    shapes = [read()["image"].shape for shot in shots for read in itertools.islice(shot.readers, 1)]
    return statistics.median_low([width / height for height, width, _ in shapes] or [1.0])


def cache_dir(settings: Mapping[str, Any]) -> Path:
    """Where prepared data and downloads are kept."""
    default = os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")
    return files.location(settings.get("cache_dir") or default)


def _stored_size(settings: Mapping[str, Any], for_scoring: bool) -> tuple[int, int] | None:
    if "height" not in settings:
        return None
    zoom = 1.0 if for_scoring else settings.get("max_zoom", 1.0)  # Leaves room to crop.
    return round(zoom * settings["height"]), round(zoom * settings["width"])


def _folders(settings: Mapping[str, Any]) -> dict[str, Any]:
    folders = {key: _path(settings.get(key, "")) for key in DATA_FOLDERS}
    for key, folder in folders.items():
        if folder and not folder.is_dir():
            raise UserError(f"config.data.{key} is {folder}, which is not a folder.")
    return folders


def _keeping_back(source: Source, share: float, wanted: bool) -> Source:
    """Either the evenly spread `share` of the training shots, or the rest."""

    def shots(request: Request, downloads: Path) -> Iterator[Shot]:
        # Scoring may list other shots than training does, and both must keep back the same ones.
        training = dataclasses.replace(request, fields=("depth",), truth="")
        names = sorted({shot.name for shot in source.shots(training, downloads)})
        kept_back = set(names[:: -max(round(1 / share), 2)])
        return (s for s in source.shots(request, downloads) if (s.name in kept_back) == wanted)

    return dataclasses.replace(source, shots=shots)


def _prepare(source: Source, request: Request, name: str, data_dir: Path) -> Frames:
    import tensorflow_datasets as tfds

    from depth_motion.data.builder import SPLIT, DepthMotionFrames, decode

    tfds.core.utils.gcs_utils._is_gcs_disabled = True  # Nothing of ours is in tfds's bucket.
    tfds.disable_progress_bar()  # The builder shows its own.
    # Runs that start together on the same data wait for one of them to prepare it.
    with files.locked(data_dir / f".locks/{name}"), _quiet():
        folder = str(data_dir / DepthMotionFrames.name / name)
        with _naming_damage(folder):
            builder = DepthMotionFrames(source, request, name, data_dir)
        if not builder.is_prepared():
            config = tfds.download.DownloadConfig(try_download_gcs=False)
            builder.download_and_prepare(download_config=config)
    with _naming_damage(folder):
        metadata = builder.info.metadata
        runs = [Run(**run) for run in metadata["runs"]]
        return Frames(builder.as_data_source(SPLIT), decode, runs, metadata["videos"], folder)


def _fingerprint(source: Source, request: Request, downloads: Path) -> str:
    """A digest of the request and of the name, size and time of every file that it reads."""
    digest = hashlib.sha256(repr(request).encode())
    for key, value in request.options.items():
        digest.update(f"{key}={value}\n".encode() if value != source.options[key] else b"")
    shots = 0
    for shot in source.shots(request, downloads):
        shots += 1
        for path in shot.files:
            if not path.exists():
                raise UserError(f"{path} is missing.")
            digest.update(os.fsencode(files.signature(path) + "\n"))
    if not shots:
        raise UserError(f"{request.root} has no {request.split} data. {source.help}")
    return digest.hexdigest()[:16]


def _default_root(source: Source, name: str, data_dir: Path) -> Path:
    """tfds's folder for manual downloads, or a folder with the dataset's name inside it."""
    if not source.published:
        raise UserError(f"Set --config.data.root. {source.help}")
    manual = data_dir / "downloads/manual"
    return manual / name if (manual / name).exists() else manual


def _naming_damage(folder: str) -> contextlib.AbstractContextManager[None]:
    return explaining(
        f"The prepared data in {folder} is damaged ({{cause}}). Remove that folder, and it is "
        "prepared again."
    )


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """tfds announces downloads that do not happen, and warns of every new dataset."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity(logging.ERROR)
    try:
        with contextlib.redirect_stdout(None):
            yield
    finally:
        logging.set_verbosity(verbosity)


def _path(text: str) -> Path | None:
    return files.resolved(files.location(text)) if text else None
