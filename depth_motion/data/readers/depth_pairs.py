"""A user's own images, each with a file of depth."""

import collections
import functools
import math
import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np

from depth_motion.data.sources import Frame, Request, Shot, Source, is_listed
from depth_motion.errors import UserError
from depth_motion.io import depth as depth_files
from depth_motion.io import files, images

_UNITS = {"m": 1, "cm": 0.01, "mm": 0.001, "metres": 1, "centimetres": 0.01, "millimetres": 0.001}
_ARRAYS, _LOSSLESS = (".npy", ".pfm"), (".png", ".tif", ".tiff")
_DEPTH_WORDS = {"depth", "depths", "truth", "gt"}
_ROLE_WORDS = _DEPTH_WORDS | {"sync", "rgb", "color", "colour", "image", "images", "img", "frames"}
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test", "val": "test"}


def shots(request: Request, downloads: Path) -> Iterator[Shot]:
    """One shot for each folder of images."""
    del downloads
    # A reader that wants only the images need not know the unit.
    scaled = (request.fields or request.truth) and not request.options["relative"]
    unit = _metres_per_value(request.options["depth_unit"]) if scaled else None
    pairs = find_pairs(request.root, request.truth_root)
    by_folder = collections.defaultdict(list)
    for place, (image, depth) in enumerate(pairs):
        if _split(request, image, is_last=place >= len(pairs) - len(pairs) // 10) == request.split:
            by_folder[image.parent].append((image, depth))
    for folder, own in by_folder.items():
        readers = [
            functools.partial(_read, number, *pair, unit, request.options["plausible_metres"])
            for number, pair in enumerate(own)
        ]
        watched = [path for image, depth in own for path in (image, depth, *_validity(depth))]
        yield Shot(str(folder.relative_to(request.root.parent)), watched, readers, "pairs")


def find_pairs(root: Path, truth_root: Path | None = None) -> list[tuple[Path, Path]]:
    """Images and depth files whose paths agree but for words such as "rgb" and "depth"."""
    # By what their paths share: each file, with how strongly its path speaks of depth.
    groups: dict[tuple[str, ...], dict[Path, float]] = collections.defaultdict(dict)
    for base in (root, *([truth_root] if truth_root and truth_root != root else [])):
        for path in files.walk(base, images.SUFFIXES + _ARRAYS):
            if base == root and truth_root not in (None, root) and path.is_relative_to(truth_root):
                continue
            words = re.split(r"[\W_]+", str(path.relative_to(base).with_suffix("")).lower())
            is_depth = base != root or path.suffix.lower() in _ARRAYS
            key = tuple(word for word in words if word not in _ROLE_WORDS)
            groups[key][path] = math.inf if is_depth else sum(w in _DEPTH_WORDS for w in words)
    pairs: list[tuple[Path, Path]] = []
    for group in groups.values():
        # A folder such as nyu_depth_v2 lies above both, and says nothing of either.
        pictures = [
            path for path, hints in group.items() if hints == min(group.values()) < math.inf
        ]
        depths = [path for path in group if path not in pictures]
        if len(pictures) == 2 and not depths and not truth_root:  # As in 7.jpg and 7.png.
            depths = [path for path in pictures if path.suffix.lower() in _LOSSLESS][:1]
            pictures = [path for path in pictures if path not in depths]
        depths = [path for path in depths if path.suffix.lower() in _ARRAYS] or depths
        if pictures and depths and len(pictures + depths) > 2:
            raise UserError(
                f"Cannot tell which of {', '.join(map(str, pictures + depths))} go together."
            )
        pairs += zip(pictures, depths, strict=False)
    return pairs


def _split(request: Request, image: Path, is_last: bool) -> str:
    """What a test folder or `held_out` names is tested on; without either, the last tenth."""
    names = image.relative_to(request.root.parent).with_suffix("").parts
    named = [_SPLITS[name.lower()] for name in names[:-1] if name.lower() in _SPLITS]
    held_out = request.options["held_out"]
    if named[-1:] == ["test"] or any(is_listed(name, held_out) for name in names):
        return "test"
    return "test" if is_last and not (named or held_out) else "train"


def _metres_per_value(unit: str) -> float:
    try:
        return float(_UNITS.get(unit.lower().replace("meter", "metre")) or Fraction(unit))
    except (ValueError, ZeroDivisionError):
        raise UserError(
            f"config.data.depth_unit is {unit!r}. Set it to metres, centimetres, millimetres or "
            "the metres in one unit, such as 1/256. For depth of unknown scale, set "
            "--config.data.relative=True."
        ) from None


def _validity(depth: Path) -> list[Path]:
    """The mask that a stereo matcher wrote beside its depth."""
    mask = depth.with_name(depth.name.replace("_depth.npy", "_valid.png"))
    return [mask] if mask != depth and mask.exists() else []


def _read(
    number: int, image: Path, depth: Path, unit: float | None, plausible: tuple[float, float]
) -> Frame:
    frame: Frame = {"image": images.read_image(image), "number": number}
    values = depth_files.read_any(depth)
    if values.shape != frame["image"].shape[:2]:
        raise UserError(f"{depth} differs in size from {image}.")
    for mask in _validity(depth):
        values = np.where(images.read_image(mask)[..., 0] > 0, values, 0)
    if unit is None:
        return frame | {"depth": depth_files.check(values, depth) / values.max()}
    return frame | {"depth": depth_files.check(unit * values, depth, plausible)}


SOURCE = Source(
    shots,
    help=(
        "It should hold images with depth files of the same name, such as 7.jpg and 7.png, 7.png "
        "and 7_depth.npy, or rgb/7.png and depth/7.png. Folders named train and test are the "
        "splits; otherwise config.data.held_out names the test split, or it is the last tenth."
    ),
    truths=("sensor", "in_painted", "raw"),
    options={"depth_unit": "", "relative": False, "held_out": "", "plausible_metres": (0.2, 150.0)},
    published=False,
    is_video=False,
)
