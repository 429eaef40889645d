"""The layout that Struct2Depth and the original implementation train from.

Each picture is three frames side by side. A list of `folder name` lines names the pictures, and
`name_cam.txt` holds the camera matrix of one frame.
"""

import functools
import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from depth_motion.data import sources
from depth_motion.data.sources import Frame, Request, Shot, Source
from depth_motion.errors import UserError
from depth_motion.io import calibration, files, images


def shots(request: Request, downloads: Path) -> Iterator[Shot]:
    """One shot for each folder. The root is the list, or the folder that holds train.txt."""
    del downloads
    listing = request.root if request.root.is_file() else request.root / "train.txt"
    stems = set()
    for line in files.read_lines(listing):
        words = line.rsplit(maxsplit=1)
        if len(words) != 2:
            raise UserError(f"{listing} has a line that is not `folder name`: {line!r}")
        stems.add(listing.parent.joinpath(*words))
    ordered = sorted(stems, key=lambda stem: (stem.parent, files.natural_order(stem.name)))
    for folder, group in itertools.groupby(ordered, lambda stem: stem.parent):
        triplets = [_paths(stem, "mask" in request.fields) for stem in group]
        watched = [path for triplet in triplets for path in triplet]
        yield Shot(os.path.relpath(folder, listing.parent), watched, _readers(triplets))


def _paths(stem: Path, with_mask: bool) -> list[Path]:
    """The picture, the camera file and, if wanted, the mask."""
    jpeg = Path(f"{stem}.jpg")
    picture = jpeg if jpeg.exists() else Path(f"{stem}.png")
    return [picture, Path(f"{stem}_cam.txt"), *([Path(f"{stem}-fseg.png")] if with_mask else [])]


def _readers(triplets: list[list[Path]]) -> Iterator[Callable[[], Frame]]:
    """Joins triplets that overlap, so that each frame is stored once."""
    previous: list[Frame] = []
    number = 0
    for paths in triplets:
        frames = _read_triplet(*paths)
        shared = next((n for n in (2, 1) if previous and _same(previous[-n:], frames[:n])), 0)
        number += shared == 0
        for frame in frames[shared:]:
            yield functools.partial(dict, frame, number=number)
            number += 1
        previous = frames


def _read_triplet(picture: Path, camera: Path, mask: Path | None = None) -> list[Frame]:
    strips = {"image": images.read_image(picture)}
    if mask:
        strips["mask"] = sources.read_mask(mask)
    if any(strip.shape[1] % 3 for strip in strips.values()):
        raise UserError(f"{picture} cannot be cut into three frames of equal width.")
    matrix = calibration.read_numbers(camera, 9).reshape(3, 3)
    intrinsics = calibration.intrinsics_from_matrix(matrix, camera)
    return [
        {key: np.hsplit(strip, 3)[index] for key, strip in strips.items()}
        | {"intrinsics": intrinsics}
        for index in range(3)
    ]


def _same(first: list[Frame], second: list[Frame]) -> bool:
    """Whether the frames differ by no more than JPEG's noise."""
    return all(
        a["image"].shape == b["image"].shape
        and np.array_equal(a["intrinsics"], b["intrinsics"])
        and np.abs(a["image"].astype(np.int16) - b["image"]).mean() < 1
        for a, b in zip(first, second, strict=True)
    )


SOURCE = Source(
    shots,
    published=False,
    help="It should hold train.txt, whose lines `folder name` name name.png and name_cam.txt.",
)
