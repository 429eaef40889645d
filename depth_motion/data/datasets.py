"""The table of datasets, and opening one: prepared on first use, and again when it changes."""

import dataclasses
import itertools
import os
import statistics
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from depth_motion.data.prepared import Frames, open_or_prepare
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
from depth_motion.data.sources import Request, Shot, Source
from depth_motion.errors import UserError, choose, one_of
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


def open_frames(
    settings: Mapping[str, Any], split: str, fields: tuple[str, ...] = (), truth: str = ""
) -> Frames:
    """Opens a split of the dataset that the config's `data` section names."""
    source, request = make_request(settings, split, fields, truth)
    name = f"{settings['name']}_{split}_{source.fingerprint(request, downloads(settings))}"
    return open_or_prepare(source, request, name, cache_dir(settings))


def has_truth(settings: Mapping[str, Any], split: str, truth: str) -> bool:
    """Whether any of a split's files hold that kind of truth."""
    source, request = make_request(settings, split, truth=truth)
    return any(source.shots(request, downloads(settings)))


def make_request(
    settings: Mapping[str, Any], split: str, fields: tuple[str, ...] = (), truth: str = ""
) -> tuple[Source, Request]:
    """Checks the settings. Without a height and a width, images keep their size."""
    name = settings["name"]
    source = choose(SOURCES, name, "data.name")
    root = _path(settings["root"]) or _default_root(source, name, cache_dir(settings))
    if source.on_disk and not root.exists():
        raise UserError(f"{root} does not exist. {source.help} Or set --config.data.root.")
    if truth and truth not in source.truths:
        raise UserError(f"The dataset {name} has no {truth} truth to score against.")
    request = Request(
        root,
        split,
        tuple(sorted(fields)),
        truth,
        _stored_size(settings, for_scoring=bool(truth)),
        scenes=settings.get("scenes", 0),
        options={key: settings.get(key, default) for key, default in source.options.items()},
        **_folders(settings),
    )
    request = source.settled(request, downloads(settings), undecided(settings))
    validation = settings.get("validation", 0)
    if validation and split in ("train", "val"):
        source = _keeping_back(source, validation, wanted=split == "val")
        return source, dataclasses.replace(request, split="train")
    one_of(source.splits(request), split, "eval.split")
    return source, request


def undecided(settings: Mapping[str, Any]) -> list[str]:
    """The settings that are left to the files at hand."""
    source = choose(SOURCES, settings["name"], "data.name")
    return [key for key in source.settlers if settings.get(key) == "auto"]


def usual_aspect(settings: Mapping[str, Any]) -> float:
    """The median width over height of the first few training shots."""
    source, request = make_request(settings, "train")
    shots = itertools.islice(source.shots(request, downloads(settings)), 15)
    shapes = [read()["image"].shape for shot in shots for read in itertools.islice(shot.readers, 1)]
    return statistics.median_low([width / height for height, width, _ in shapes] or [1.0])


def cache_dir(settings: Mapping[str, Any]) -> Path:
    """Where prepared data and downloads are kept."""
    default = os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")
    return files.location(settings.get("cache_dir") or default)


def downloads(settings: Mapping[str, Any]) -> Path:
    """Where lists are downloaded to."""
    return cache_dir(settings) / "downloads"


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


def _default_root(source: Source, name: str, data_dir: Path) -> Path:
    """tfds's folder for manual downloads, or a folder with the dataset's name inside it."""
    if not source.published:
        raise UserError(f"Set --config.data.root. {source.help}")
    manual = data_dir / "downloads/manual"
    return manual / name if (manual / name).exists() else manual


def _path(text: str) -> Path | None:
    return files.resolved(files.location(text)) if text else None
