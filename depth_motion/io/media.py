"""The one way in for a user's pictures and video: what a file is, and its frames."""

import dataclasses
import functools
import itertools
import mimetypes
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from depth_motion import progress
from depth_motion.errors import Unreadable
from depth_motion.io import files, images, records, video
from depth_motion.io.bars import Bars, find_bars, may_have_bars
from depth_motion.io.images import Rgb
from depth_motion.io.levels import Levels, common_levels

Kind = Literal["picture", "deep grey", "video", "other"]

_SEQUENCE_RATE = 10  # Frames a second, where the names give no times.
_SAMPLES = 16  # Frames from which a clip's bars and levels are found.
_MAP_WORDS = {"depth", "depths", "disp", "disparity", "mask", "masks", "annotations", "confidence"}


class Frame(NamedTuple):
    """Upright, in 8-bit RGB, with square pixels."""

    image: Rgb
    time: float  # Seconds.
    number: int
    name: str
    is_damaged: bool = False  # The decoder has had to make part of it up.


@dataclasses.dataclass(frozen=True)
class Media:
    """A picture, a video, or a folder's pictures as one clip."""

    path: Path
    pictures: Sequence[Path] = ()  # A video has none.

    @classmethod
    def of(cls, path: Path) -> "Media":
        """A single file."""
        return cls(path, () if kind(path) == "video" else [path])

    @property
    def is_clip(self) -> bool:
        """Whether it has frames."""
        return not self.pictures or self.pictures[0] != self.path

    @property
    def files(self) -> Sequence[Path]:
        """All that is read for it."""
        return self.pictures or [self.path]

    @property
    def is_grey(self) -> bool:
        """As it is stored."""
        header = images.read_header(self.pictures[0]) if self.pictures else None
        return bool(header and header.is_grey)

    @property
    def size(self) -> tuple[int, ...]:
        """Of its first frame, or nothing if none can be read."""
        return next((image.shape[:2] for image in self._samples()), ())

    def count(self) -> int | None:
        """Of frames, as far as is known before reading them."""
        return len(self.pictures) or video.count_frames(self.path)

    def readers(self) -> Iterator[Callable[[], Frame]]:
        """One for each frame. Any thread may call them, and each may raise `Unreadable`."""
        if self.pictures:
            for number, time in enumerate(times_from_names(self.pictures)):
                yield functools.partial(self._read_picture, number, time)
            return
        damaged: set[int] = set()
        for number, (image, time) in enumerate(video.read_video(self.path, damaged)):
            yield functools.partial(Frame, image, time, number, f"{number:06d}", number in damaged)

    @functools.cached_property
    def bars(self) -> Bars:
        """The same for every frame, so that a dark scene is not taken for them."""
        samples = self._samples()
        first = next(samples, None)
        if first is None or not may_have_bars(first):
            return Bars()
        return find_bars(itertools.chain([first], samples))

    def _samples(self) -> Iterator[Rgb]:
        if not self.pictures:
            return video.sample(self.path, _SAMPLES)
        return map(self._as_rgb, self._spread())

    def _spread(self) -> Iterator[np.ndarray]:
        for path in self.pictures[:: -(-len(self.pictures) // _SAMPLES)]:
            try:
                yield images.read_pixels(path)
            except Unreadable:  # It is named when its turn comes.
                continue

    @functools.cached_property
    def _levels(self) -> Levels:
        return common_levels(self._spread())

    def _as_rgb(self, pixels: np.ndarray) -> Rgb:
        return images.as_rgb(pixels if pixels.dtype == np.uint8 else self._levels.apply(pixels))

    def _read_picture(self, number: int, time: float) -> Frame:
        path = self.pictures[number]
        name = path.name if path.stem in self._shared_stems else path.stem
        return Frame(self._as_rgb(images.read_pixels(path)), time, number, name)

    @functools.cached_property
    def _shared_stems(self) -> Collection[str]:
        stems = sorted(path.stem for path in self.pictures)
        return {a for a, b in itertools.pairwise(stems) if a == b}


def kind(path: Path) -> Kind:
    """From opening it. Only a file that does not open goes by its name, to be reported as bad."""
    return _kind(path, files.signature(path))


@functools.lru_cache(2**18)
def _kind(path: Path, signature: str) -> Kind:
    if header := images.read_header(path):
        if header.is_animated:
            return "video"
        return "deep grey" if header.is_deep_grey else "picture"
    if path.suffix.lower() in images.suffixes():
        return "picture"
    holds_video = video.holds_video(path)
    if holds_video is None:
        holds_video = (mimetypes.guess_type(path.name)[0] or "").startswith("video/")
    return "video" if holds_video else "other"


def listing(folder: Path) -> dict[Path, Kind]:
    """The folder's own files in order, without our outputs, which are named as left out."""
    paths = [path for path in files.list_files(folder) if not path.is_dir()]
    ours = records.written_in(folder, paths)
    skipped(folder, "earlier outputs", [path for path in paths if path in ours])
    kinds = {path: kind(path) for path in paths if path not in ours}
    skipped(folder, "neither picture nor video", [p for p in kinds if kinds[p] == "other"])
    return {path: own for path, own in kinds.items() if own != "other"}


def without_maps(root: Path, pictures: Mapping[Path, Kind]) -> list[Path]:
    """Leaves out the depth maps and masks that lie among photographs."""

    def hints(path: Path) -> int:
        words = re.split(r"[\W_\d]+", path.relative_to(root).as_posix().lower())
        return (pictures[path] == "deep grey") + sum(word in _MAP_WORDS for word in words)

    counts = {path: hints(path) for path in pictures}
    least = min(counts.values(), default=0)
    skipped(root, "depth maps or masks", [path for path in counts if counts[path] > least])
    return [path for path in counts if counts[path] == least]


def skipped(folder: Path, reason: str, paths: Sequence[Path]) -> None:
    """Counts and names what is left out."""
    if paths:
        names = progress.some([path.relative_to(folder).as_posix() for path in paths])
        progress.notice(f"Skipping {len(paths)} of the files in {folder} ({reason}): {names}")


def time_from_name(path: Path) -> float | None:
    """A decimal number of seconds, or Unix time in seconds down to nanoseconds."""
    if not (found := re.findall(r"\d+\.\d+|[1-9]\d{9}(?:\d{3}){0,3}(?!\d)", path.stem)):
        return None
    return float(found[-1]) if "." in found[-1] else int(found[-1]) / 10 ** (len(found[-1]) - 10)


def times_from_names(paths: Sequence[Path]) -> list[float]:
    """If every name has one and they advance; otherwise evenly spaced."""
    times = [time for path in paths if (time := time_from_name(path)) is not None]
    if len(times) == len(paths) and all(a < b for a, b in itertools.pairwise(times)):
        return times
    return [number / _SEQUENCE_RATE for number in range(len(paths))]
