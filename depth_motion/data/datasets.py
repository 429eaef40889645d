"""The table of datasets, and opening one: prepared on first use, and again when it changes."""

import contextlib
import dataclasses
import itertools
import os
import re
import statistics
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from depth_motion.data import parallax, subsets
from depth_motion.data.prepared import Frames, open_or_prepare
from depth_motion.data.readers import (
    cityscapes,
    depth_pairs,
    footage,
    kitti,
    kitti_odometry,
    nyu,
    stereo_sets,
    stereo_video,
    street,
    triplets,
)
from depth_motion.data.sources import Lens, Request, Selection, Shot, Source
from depth_motion.errors import Unreadable, UserError, choose, one_of
from depth_motion.io import camera_files, files
from depth_motion.settings import DATA_FOLDERS

SOURCES = {
    "kitti_raw": kitti.SOURCE,
    "kitti_odometry": kitti_odometry.SOURCE,
    "cityscapes": cityscapes.SOURCE,
    "triplets": triplets.SOURCE,
    "footage": footage.SOURCE,
    **street.SOURCES,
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
    identity = source.identify(request, downloads(settings))
    name = f"{settings['name']}_{split}_{identity.fingerprint}"
    frames = open_or_prepare(source, request, name, identity.content, cache_dir(settings))
    if source.unedited and split == "train" and settings.get("needs_parallax"):
        return parallax.with_parallax(frames)
    return frames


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
        request = dataclasses.replace(request, split="train")
        is_flat = subsets.is_one_folder(source, request, downloads(settings))
        keep_back = subsets.end_kept_back if is_flat else _keeping_back
        source = keep_back(source, validation, wanted=split == "val")
    else:
        one_of(source.splits(request), split, "eval.split")
    most = split == "val" and settings.get("val_images")  # The trainer bounds its validation so.
    return subsets.sampled(source, most) if most else source, request


def select(settings: Mapping[str, Any], split: str, names: str) -> Selection:
    """For a protocol that knows its own layout, whatever dataset the settings name."""
    name = settings["name"]
    source = choose(SOURCES, name, "data.name")
    root = _path(settings["root"]) or _default_root(source, name, cache_dir(settings))
    if not root.is_dir():
        raise UserError(f"{root} is not a folder. Set --config.data.root to the data to score.")
    return Selection(root, split, names, _folders(settings)["truth_root"])


def undecided(settings: Mapping[str, Any]) -> list[str]:
    """The settings that are left to the files at hand."""
    source = choose(SOURCES, settings["name"], "data.name")
    given = {key: str(settings.get(key, "")) for key in source.settlers}
    # A camera is settled once it is numbers with a size, and no longer the path of a file.
    if given.get("intrinsics") and not re.search(r",\d+x\d+$", given["intrinsics"]):
        given["intrinsics"] = "auto"
    return [key for key, text in given.items() if text == "auto"]


def usual_aspect(settings: Mapping[str, Any]) -> float:
    """The median width over height of the first few training shots."""
    source, request = make_request(settings, "train")
    aspects = []
    for shot in itertools.islice(source.shots(request, downloads(settings)), 15):
        for read in itertools.islice(shot.readers, 1):
            with contextlib.suppress(Unreadable):  # Preparation names it.
                height, width, _ = read()["image"].shape
                aspects.append(width / height)
    return statistics.median_low(aspects or [1.0])


def lenses(settings: Mapping[str, Any], frames: Frames) -> list[Lens]:
    """The cameras of a few training frames, each once."""
    usual, found = SOURCES[settings["name"]].camera, set()
    if text := settings.get("intrinsics"):
        camera = camera_files.read_camera(text, "config.data.intrinsics")
        usual = Lens(camera.size, camera.intrinsics[0])
    for frame in frames.spread(32):
        size = tuple(map(int, frame["source_size"]))
        focal = usual.focal * size[1] / (usual.size or size)[1] if usual else 0.0
        if "intrinsics" in frame:
            focal = float(frame["intrinsics"][0]) * size[1] / frame["image"].shape[1]
        found.add(Lens(size, round(focal, 2)))
    return sorted(found)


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
    zoom *= 1.0 if for_scoring else settings.get("flow_zoom", 1.0)
    return round(zoom * settings["height"]), round(zoom * settings["width"])


def _folders(settings: Mapping[str, Any]) -> dict[str, Any]:
    folders = {key: _path(settings.get(key, "")) for key in DATA_FOLDERS}
    for key, folder in folders.items():
        if folder and not folder.is_dir():
            raise UserError(f"config.data.{key} is {folder}, which is not a folder.")
    return folders


def _keeping_back(source: Source, share: float, wanted: bool) -> Source:
    """Either the evenly spread `share` of the training scenes, or the rest."""

    def shots(request: Request, downloads: Path) -> Iterator[Shot]:
        training = subsets.training(request)
        names = sorted({shot.scene or shot.name for shot in source.shots(training, downloads)})
        kept_back = set(names[:: -max(round(1 / share), 2)])
        listed = source.shots(request, downloads)
        return (shot for shot in listed if ((shot.scene or shot.name) in kept_back) == wanted)

    # Data that is not on disk has no files whose list would show the difference.
    revision = source.revision if source.on_disk else lambda _: (source.revision(_), share)
    return dataclasses.replace(source, shots=shots, revision=revision)


def _default_root(source: Source, name: str, data_dir: Path) -> Path:
    """tfds's folder for manual downloads, or a folder with the dataset's name inside it."""
    if not source.published:
        raise UserError(f"Set --config.data.root. {source.help}")
    manual = data_dir / "downloads/manual"
    return manual / name if (manual / name).exists() else manual


def _path(text: str) -> Path | None:
    return files.resolved(files.location(text)) if text else None
