"""A split as it is scored: each frame with its name, its original, and any parts."""

import bisect
import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from jaxtyping import Bool

from depth_motion.data import datasets
from depth_motion.data.prepared import Frames
from depth_motion.data.readers import kitti, kitti_tracks
from depth_motion.data.sources import Frame, Request, Shot
from depth_motion.errors import UserError
from depth_motion.io import files, images
from depth_motion.io.images import Rgb

Masks = dict[str, Bool[np.ndarray, "h w"]]  # By the name of their row of scores.
_Divide = Callable[[str, Frame], Masks]


@dataclasses.dataclass(frozen=True)
class Parts:
    """What divides each frame's truth into parts that are scored apart."""

    masks: Path | None = None  # A folder of PNGs with a class for each pixel.
    boxes: bool = False  # KITTI's tracked ones.


def open_split(
    settings: Mapping[str, Any], split: str, fields: tuple[str, ...], truth: str, parts: Parts
) -> Frames:
    """Beside its "name", a frame has the "place" of its file under the root, a function that reads
    its "original" picture, its "parts", and the "unit" of its true depth.
    """
    source, request = datasets.make_request(settings, split, fields, truth)
    dividers = [_by_masks(parts.masks, source.kept_rows)] if parts.masks else []
    dividers += [_by_boxes(request)] if parts.boxes else []
    frames = datasets.open_frames(settings, split, fields, truth)
    shots = functools.partial(source.shots, request, downloads := datasets.downloads(settings))
    pictures: dict[str, Mapping[int, Path]] = {}
    for shot in shots():  # Stereo sets may have many of one name, which prepared data merges.
        pictures[shot.name] = {} if shot.name in pictures else shot.pictures

    def annotate(name: str, frame: Frame) -> Frame:
        frame["unit"] = "units" if settings.get("relative") else "m"
        frame["original"] = functools.partial(_original, shots, name, frame["number"])
        if path := pictures.get(name, {}).get(frame["number"]):
            frame["name"] = f"{name}/{path.stem}"
            frame["place"] = path.relative_to(request.root).with_suffix("").as_posix()
        if frame.keys() & {"depth", "disparity"}:
            frame["parts"] = {k: x for divide in dividers for k, x in divide(name, frame).items()}
        return frame

    return dataclasses.replace(frames, annotate=annotate, order=source.order(request, downloads))


def path_of(folder: Path, name: str, ending: str) -> Path:
    """Of a file about the frame of that name. It never lies outside the folder."""
    *above, stem = (part for part in PurePosixPath(name).parts if part not in ("/", ".."))
    return folder.joinpath(*above, stem + ending)


def find(folder: Path, frame: Frame, suffix: str) -> Path:
    """A user's file about a frame: under its name, or in the same tree as the images."""
    paths = [path_of(folder, frame[key], suffix) for key in ("name", "place") if key in frame]
    if not (found := next(filter(lambda path: path.is_file(), paths), None)):
        raise UserError(f"{' or '.join(map(str, dict.fromkeys(paths)))} is missing.")
    return found


def _original(shots: Callable[[], Iterator[Shot]], name: str, number: int) -> Rgb:
    """Prepared pictures have the network's size, so the source is searched for the frame."""
    readers = list(next(shot for shot in shots() if shot.name == name).readers)
    place = bisect.bisect_left(readers, number, key=lambda read: read()["number"])
    return readers[place]()["image"]


def _by_masks(folder: Path, kept_rows: float) -> _Divide:
    listing = folder / "classes.txt"
    entries = (
        [line.split(maxsplit=1) for line in files.read_lines(listing)] if listing.exists() else []
    )
    if not all(len(words) == 2 and words[0].isdecimal() for words in entries):
        raise UserError(f"Each line of {listing} should be a value and a name, such as: 26 car")
    names = {int(value): name for value, name in entries}

    def divide(shot: str, frame: Frame) -> Masks:
        values = images.read_values(path := find(folder, frame, ".png"))
        values = np.atleast_3d(values[: round(kept_rows * len(values))])
        colours = values[..., : 3 if values.shape[2] > 2 else 1]  # Without any alpha.
        if (colours != colours[..., :1]).any():
            raise UserError(f"{path} should hold one class a pixel, grey or in a palette.")
        height, width = frame["depth" if "depth" in frame else "disparity"].shape
        if values.shape[:2] != (height, width):
            raise UserError(f"{path} differs in size from its truth, which is {width}x{height}.")
        masks: Masks = {}
        for value in map(int, np.unique(values[..., 0])):
            row = f"class_{names.get(value, value)}"
            masks[row] = masks.get(row, False) | (values[..., 0] == value)
        return masks

    return divide


def _by_boxes(request: Request) -> _Divide:
    drives = {drive.name: drive for drive in kitti.find_drives(request.root)}
    if not drives or request.truth not in ("lidar", "annotated"):
        raise UserError("--boxes is for depth on KITTI's raw drives. Other data takes --masks.")

    @functools.cache
    def recording(shot: str) -> kitti_tracks.Recording | None:
        drive, *camera = shot.split("/")
        return kitti_tracks.read_drive(drives[drive], request.truth_root, *camera)

    def divide(shot: str, frame: Frame) -> Masks:
        own = recording(shot)
        return own.parts(frame["number"], frame["depth"], request.truth == "lidar") if own else {}

    return divide
