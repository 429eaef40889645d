"""What a prediction reads: images and clips, and the files that go with each."""

import collections
import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

from depth_motion import progress
from depth_motion.errors import Unreadable, UserError
from depth_motion.io import files, images, media
from depth_motion.io.bars import Bars, find_bars
from depth_motion.io.camera import Camera
from depth_motion.io.images import Rgb
from depth_motion.io.media import Frame, Media


@dataclasses.dataclass(frozen=True)
class Item:
    """An image, a video, or a folder of frames that is taken as a video."""

    media: Media
    stem: str  # Starts the name of each of its outputs.
    partner: Media | None = None  # Its right view, or its depth.
    camera: Camera | None = None
    faults: dict[int, str] = dataclasses.field(default_factory=dict)  # Met so far, by frame.

    @property
    def path(self) -> Path:
        return self.media.path

    @property
    def is_clip(self) -> bool:
        """Whether it has frames."""
        return self.media.is_clip

    @property
    def is_video(self) -> bool:
        """Whether it is a video file."""
        return not self.media.pictures

    @property
    def files(self) -> list[Path]:
        """All that is read for it."""
        return [*self.media.files, *(self.partner.files if self.partner else ())]

    @property
    def pinhole(self) -> Camera | None:
        """The camera of its `frames`, which come undistorted."""
        return self.camera and Camera(self.camera.intrinsics, self.media.size)

    def bars(self, image: Rgb | None = None) -> Bars:
        """Of a clip, or of this picture."""
        if self.camera and not self.camera.is_pinhole:
            return Bars()
        return self.media.bars if self.is_clip or image is None else find_bars([image])

    def frames(self) -> Iterator[Frame]:
        """Undistorted. A clip goes on past a bad frame, which `faults` then names."""
        readers, count = self.media.readers(), 0
        if self.is_clip:
            readers = progress.counted(readers, self.path.name, "frames", total=self.media.count())
        for number, read in enumerate(readers):
            try:
                frame = read()
            except Unreadable as error:
                if not self.is_clip or (not count and number + 1 == self.media.count()):
                    raise
                self.faults[number] = f"left out: {error}"
                continue
            if frame.is_damaged:
                self.faults[number] = "patched up after a lost packet"
            if self.camera:
                self.camera.check(frame.image.shape, self.path)
                frame = frame._replace(image=self.camera.undistort(frame.image))
            count += 1
            yield frame


def list_items(source: Path, sequence: bool) -> list[Item]:
    """A stem for each input, such that no two inputs share an output."""
    if not source.is_dir():
        return [Item(Media.of(source), source.stem)]
    if sequence:
        return [Item(_as_sequence(source), source.resolve().name)]
    if not (paths := list(media.listing(source))):
        raise UserError(f"{source} holds no images or videos. Its subfolders are not searched.")
    uses = collections.Counter(path.stem.lower() for path in paths)
    items = [Item(Media.of(p), p.stem if uses[p.stem.lower()] == 1 else p.name) for p in paths]
    stem, count = collections.Counter(item.stem for item in items).most_common(1)[0]
    if count > 1:
        raise UserError(f"Two inputs in {source} would both be written as {stem}. Rename one.")
    return items


def _as_sequence(folder: Path) -> Media:
    kinds = media.listing(folder := folder.resolve())
    media.skipped(folder, "videos", [path for path in kinds if kinds[path] == "video"])
    pictures = media.without_maps(folder, {p: own for p, own in kinds.items() if own != "video"})
    if not pictures:
        raise UserError(f"{folder} holds no images.")
    return Media(folder, pictures)


def with_partners(items: list[Item], other: Path, is_depth: bool) -> list[Item]:
    """Gives each its right view or depth file. In a folder, that has the input's name."""

    def with_file(item: Item, path: Path) -> Item:
        if path.resolve() == item.path.resolve():
            raise UserError(f"{path} cannot be its own partner. Use two folders.")
        return dataclasses.replace(
            item, partner=Media(path, [path]) if is_depth else Media.of(path)
        )

    if not other.is_dir():
        if len(items) > 1:
            raise UserError(f"--input is a folder, so {other} should be one too.")
        return [with_file(items[0], other)]
    if items[0].path.is_dir():
        return [dataclasses.replace(items[0], partner=_as_sequence(other))]
    # Later entries win, so an array is preferred to the picture of it.
    kinds = images.suffixes(), (".npy", ".pfm")
    found = (
        [p for own in kinds for p in files.list_files(other, own)]
        if is_depth
        else list(media.listing(other))
    )
    by_name = {_common_part(path): path for path in found}
    exact = {} if is_depth else {path.name: path for path in found}

    def partner(path: Path) -> Path:
        if not (match := exact.get(path.name) or by_name.get(_common_part(path))):
            raise UserError(f"{other} has no file for {path.name}.")
        return match

    return [with_file(item, partner(item.path)) for item in items]


def _common_part(path: Path) -> str:
    return re.sub(r"left|right|_depth$", "", path.stem.lower())
