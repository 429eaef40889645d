"""What a prediction reads: images and clips, and the files that go with each."""

import collections
import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

from tqdm.auto import tqdm

from depth_motion.errors import UserError
from depth_motion.io import files, images, video
from depth_motion.io.images import Rgb

_SEQUENCE_RATE = 10  # Frames a second.


@dataclasses.dataclass(frozen=True)
class Item:
    """An image, a video, or a folder of frames that is taken as a video."""

    path: Path
    stem: str  # Starts the name of each of its outputs.
    partner: Path | None = None  # Its right view, or its depth.

    @property
    def is_video(self) -> bool:
        """Whether it is a video file."""
        return self.path.suffix.lower() in video.SUFFIXES and not self.path.is_dir()

    @property
    def is_clip(self) -> bool:
        """Whether it has frames."""
        return self.is_video or self.path.is_dir()

    @property
    def files(self) -> list[Path]:
        """All that is read for it."""
        own = files.list_files(self.path, images.SUFFIXES) if self.path.is_dir() else [self.path]
        return [*own, self.partner] if self.partner else own

    def frames(self) -> Iterator[tuple[Rgb, float]]:
        """Each with its time in seconds."""
        if not self.is_clip:
            return iter([(images.read_image(self.path), 0.0)])
        if self.is_video:
            frames, count = video.read_video(self.path), video.count_frames(self.path)
        else:
            count = len(paths := self.files)
            frames = ((images.read_image(path), n / _SEQUENCE_RATE) for n, path in enumerate(paths))
        return iter(tqdm(frames, self.path.name, count, unit=" frames", disable=None))


def list_items(source: Path, sequence: bool) -> list[Item]:
    """A stem for each input, such that no two inputs share an output."""
    suffixes = images.SUFFIXES + (() if sequence else video.SUFFIXES)
    paths = files.list_files(source, suffixes) if source.is_dir() else [source]
    if not paths:
        raise UserError(f"{source} holds no images or videos.")
    if sequence and source.is_dir():
        return [Item(source.resolve(), source.resolve().name)]
    uses = collections.Counter(path.stem.lower() for path in paths)
    items = [Item(path, path.stem if uses[path.stem.lower()] == 1 else path.name) for path in paths]
    stem, count = collections.Counter(item.stem for item in items).most_common(1)[0]
    if count > 1:
        raise UserError(f"Two inputs in {source} would both be written as {stem}. Rename one.")
    return items


def with_partners(items: list[Item], other: Path, is_depth: bool) -> list[Item]:
    """Gives each its right view or depth file. In a folder, that has the input's name."""
    if not other.is_dir():
        if len(items) > 1:
            raise UserError(f"--input is a folder, so {other} should be one too.")
        return [dataclasses.replace(items[0], partner=other)]
    # Later entries win, so an array is preferred to the picture of it.
    arrays = files.list_files(other, (".npy", ".pfm")) if is_depth else []
    found = files.list_files(other, images.SUFFIXES) + arrays
    by_name = {_common_part(path): path for path in found}
    exact = {} if is_depth else {path.name: path for path in found}

    def partner(path: Path) -> Path:
        if not (match := exact.get(path.name) or by_name.get(_common_part(path))):
            raise UserError(f"{other} has no file for {path.name}.")
        if match.resolve() == path.resolve():
            raise UserError(f"{match} cannot be its own partner. Use two folders.")
        return match

    return [dataclasses.replace(item, partner=partner(item.path)) for item in items]


def _common_part(path: Path) -> str:
    return re.sub(r"left|right|_depth$", "", path.stem.lower())
