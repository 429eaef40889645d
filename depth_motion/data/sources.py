"""What a dataset's reader provides: shots of frames, read only when they are wanted."""

import dataclasses
import fnmatch
import hashlib
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from depth_motion import progress
from depth_motion.errors import UserError
from depth_motion.io import files, images

# One frame, at its source's size. docs/data.md describes the fields. "image" and "number" are
# always there; a jump in the numbers ends a segment of consecutive frames.
Frame = dict[str, Any]

SNIPPET = 5  # Frames over which a trajectory is scored, starting at each scored frame.
HELD_OUT_FOLDERS = frozenset({"test", "testing", "val", "valid", "validation"})
_FILES_READ = 256  # Of a larger dataset, the other files count by their size alone.


class Identity(NamedTuple):
    """Two digests of a dataset."""

    fingerprint: str  # Of the request, and of every file's path, size and time.
    content: str  # Of what the files hold, wherever they lie.


class Lens(NamedTuple):
    """What a model has to know of a camera that it trained on."""

    size: tuple[int, ...]
    focal: float = 0.0  # Along the rows, in pixels. 0 is unknown.


@dataclasses.dataclass(frozen=True)
class Request:
    """Which part of a dataset to read."""

    root: Path
    split: str  # "train", "val" or "test".
    fields: tuple[str, ...] = ()  # Wanted beside the image.
    truth: str = ""  # The kind of truth, when the frames are for scoring.
    size: tuple[int, int] | None = (128, 416)  # At which images are stored. None is their own.
    splits_dir: Path | None = None
    truth_root: Path | None = None
    masks_root: Path | None = None
    scenes: int = 0  # How many to render.
    # The values of the source's own settings. Those that are not the default join the digest.
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict, repr=False)
    snippets: bool = dataclasses.field(default=True, repr=False)  # For scoring trajectories.


@dataclasses.dataclass(frozen=True, eq=False)
class Shot:
    """Frames of one camera, in the order of time."""

    name: str
    files: list[Path]  # Everything that the frames are read from, to notice changes.
    readers: Iterable[Callable[[], Frame]]  # They may be called from several threads.
    video: str = ""  # Shots with the same value share intrinsics. By default, the name.
    stereo_partner: str = ""  # The name of the other camera's shot.
    scene: str = ""  # Shots with the same value are never in two splits. By default, the name.
    pictures: Mapping[int, Path] = dataclasses.field(default_factory=dict)  # By frame number.


@dataclasses.dataclass(frozen=True)
class Source:
    """A dataset's layout on disk."""

    shots: Callable[[Request, Path], Iterator[Shot]]  # Also takes a folder for downloads.
    help: str  # What to download and how to lay it out.
    truths: tuple[str, ...] = ()
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # Keys of config.data.
    on_disk: bool = True
    published: bool = True  # If so, it has a usual place and needs no root.
    is_video: bool = True
    unedited: bool = False  # Whether shots may hold cuts and slow stretches.
    splits: Callable[[Request], tuple[str, ...]] = lambda request: ("train", "test")
    camera: Lens | None = None  # A published dataset's usual one.
    # For each option that the files at hand may settle: "auto", or the path of a calibration.
    settlers: Mapping[str, Callable[[Request, Path], Any]] = dataclasses.field(default_factory=dict)
    # Goes up when the same files are read differently, so that they are prepared again.
    revision: Callable[[Request], object] = lambda request: 0
    # The frames of a published list in its order, each as its shot's name and its file's stem.
    order: Callable[[Request, Path], Sequence[str]] = lambda request, downloads: ()
    kept_rows: float = 1.0  # The share of each file's rows, from the top, that a frame holds.

    def settled(self, request: Request, downloads: Path, keys: Iterable[str]) -> Request:
        """With the files at hand deciding those options."""
        values = {key: self.settlers[key](request, downloads) for key in keys}
        return dataclasses.replace(request, options={**request.options, **values})

    def identify(self, request: Request, downloads: Path) -> Identity:
        """From one pass over the files that the request reads."""
        digest = hashlib.sha256(f"{request!r}{self.revision(request) or ''}".encode())
        for key, value in request.options.items():
            digest.update(f"{key}={value}\n".encode() if value != self.options[key] else b"")
        if not (listed := [shot.files for shot in self.shots(request, downloads)]):
            raise UserError(f"{request.root} has no {request.split} data. {self.help}")
        paths, content = list(itertools.chain(*listed)), hashlib.sha256()
        every = len(paths) // _FILES_READ + 1
        for number, path in enumerate(paths):
            with files.reading(path):
                signature = files.signature(path)
                size = signature.rsplit(maxsplit=2)[1]
                content.update((size if number % every else files.checksum(path, 8)).encode())
            digest.update(os.fsencode(signature + "\n"))
        return Identity(digest.hexdigest()[:16], content.hexdigest()[:16])


class Selection(NamedTuple):
    """Which pairs of frames to score. They are read as they are, with no preparation."""

    root: Path
    split: str = "test"
    names: str = ""  # A list as `is_listed` takes it. Empty is everything.
    truth_root: Path | None = None

    def among(self, found: Sequence[str]) -> list[str]:
        """Those that are wanted. Each entry of the list must name one."""
        for entry in filter(str.strip, self.names.split(",")):
            if found and not any(is_listed(name, entry) for name in found):
                raise UserError(
                    f"config.eval.sequences names {entry!r}, but {self.root} has "
                    f"{progress.some(found)}."
                )
        return [name for name in found if not self.names or is_listed(name, self.names)]


class Pair(NamedTuple):
    """Two consecutive frames, and how to read the truth about the first."""

    shot: str
    views: tuple[Path, Path]
    truth: Callable[[], Frame]
    intrinsics: Float[np.ndarray, "4"] | None = None
    video: str = ""  # As a model that trained on it would know it.


class Pairs(NamedTuple):
    """What a `Selection` finds."""

    dataset: str
    split: str
    pairs: list[Pair]


def with_snippets(request: Request, scored: Iterable[int], available: Iterable[int]) -> list[int]:
    """The numbers of the scored frames and of those that follow each, where they exist."""
    offsets = range(SNIPPET if request.snippets else 1)
    wanted = {number + offset for number in scored for offset in offsets}
    return sorted(wanted.intersection(available))


def named_split(root: Path, path: Path) -> str:
    """What the innermost folder with a split's name says: "train", "test" or nothing."""
    names = [name.lower() for name in path.relative_to(root.parent).parts]
    named = [name for name in names if name in HELD_OUT_FOLDERS or name in ("train", "training")]
    return "" if not named else "test" if named[-1] in HELD_OUT_FOLDERS else "train"


def without_variant(scene: str) -> str:
    """Middlebury has Pipes-perfect and Pipes-imperfect, and MotorcycleE beside Motorcycle."""
    return re.sub(r"(-(im)?perfect|(?<=[a-z])[A-Z]\d?)$", "", scene)


def is_listed(scene: str, listing: str) -> bool:
    """Whether a list such as "33-40,Pipes,alley*" names a scene, or a variant of that scene."""
    names = {scene.lower(), without_variant(scene).lower()}
    for entry in listing.lower().replace(" ", "").split(","):
        numbers = re.fullmatch(r"(\d+)(?:-(\d+))?", entry)
        if numbers and scene.isdecimal():
            if int(numbers[1]) <= int(scene) <= int(numbers[2] or numbers[1]):
                return True
        elif any(fnmatch.fnmatchcase(name, entry) for name in names):
            return True
    return False


def mask_path(request: Request, image: Path) -> Path:
    """Masks lie under their own root, in the same tree as the images."""
    if request.masks_root is None:
        raise UserError("This config trains with masks: set --config.data.masks_root.")
    return (request.masks_root / image.relative_to(request.root)).with_suffix(".png")


def read_mask(path: Path) -> Bool[np.ndarray, "h w"]:
    """Any value but zero marks something that may move."""
    return np.atleast_3d(images.read_values(path))[..., :3].max(-1) > 0
