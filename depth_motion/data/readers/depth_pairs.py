"""A user's own images, each with a file of depth."""

import collections
import functools
import itertools
import math
import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np

from depth_motion import progress
from depth_motion.data import sources, transforms
from depth_motion.data.sources import Frame, Request, Shot, Source
from depth_motion.errors import UserError
from depth_motion.io import arrays, files, images, media
from depth_motion.io import depth as depth_files

_UNITS = {"m": 1, "cm": 0.01, "mm": 0.001, "metres": 1, "centimetres": 0.01, "millimetres": 0.001}
_ARRAYS, _LOSSLESS = (".npy", ".pfm"), (".png", ".tif", ".tiff")
_DEPTH_WORDS = {"depth", "depths", "truth", "gt"}
_ROLE_WORDS = _DEPTH_WORDS | {"sync", "rgb", "color", "colour", "image", "images", "img", "frames"}
_MASK_ENDINGS = ("_mask.npy", "_mask.png", "_valid.npy", "_valid.png")
_LONGEST_LAG = 0.02  # Seconds between a picture and its depth, as in TUM RGB-D's tools.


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
            functools.partial(_read, request, number, *pair, unit)
            for number, pair in enumerate(own)
        ]
        watched = [path for image, depth in own for path in (image, depth, *_validity(depth))]
        name, pictures = str(folder.relative_to(request.root.parent)), (image for image, _ in own)
        yield Shot(name, watched, readers, "pairs", pictures=dict(enumerate(pictures)))


def find_pairs(root: Path, truth_root: Path | None = None) -> list[tuple[Path, Path]]:
    """Images and depth files whose paths agree but for words such as "rgb" and "depth"."""
    # By what their paths share: each file, with how strongly its path speaks of depth.
    groups: dict[tuple[str, ...], dict[Path, float]] = collections.defaultdict(dict)
    for base in (root, *([truth_root] if truth_root and truth_root != root else [])):
        for path in files.walk(base, images.suffixes() + _ARRAYS):
            if base == root and truth_root not in (None, root) and path.is_relative_to(truth_root):
                continue
            if path.name.lower().endswith(_MASK_ENDINGS):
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
    paired = {path for pair in pairs for path in pair}
    alone = {
        p: hints for own in groups.values() if paired.isdisjoint(own) for p, hints in own.items()
    }
    pairs += (by_time := _nearest_in_time(alone))
    unpaired = sorted(alone.keys() - itertools.chain(*by_time))
    if pairs and unpaired:
        names = progress.some([path.name for path in unpaired])
        progress.notice(f"Skipping {len(unpaired)} files in {root} that have no partner: {names}")
    return sorted(pairs, key=lambda pair: _place(pair[0])) if by_time else pairs


def _place(path: Path) -> tuple[Path, float]:
    return path.parent, media.time_from_name(path) or 0


def _nearest_in_time(hints: dict[Path, float]) -> list[tuple[Path, Path]]:
    """Pairs files that are named by their times, in folders that agree but for their role."""
    streams = collections.defaultdict(list)
    for path in hints:
        if (time := media.time_from_name(path)) is not None:
            words = re.split(r"[\W_]+", str(path.parent).lower())
            streams[tuple(word for word in words if word not in _ROLE_WORDS)].append((time, path))
    pairs = []
    for stream in streams.values():
        least, ordered = min(hints[path] for _, path in stream), sorted(stream)
        # The nearest neighbour in time is next in that order. The closest pairs choose first.
        lags = sorted((b - a, x, y) for (a, x), (b, y) in itertools.pairwise(ordered))
        free = {path for _, path in stream}
        for lag, *both in lags:
            picture, depth = sorted(both, key=hints.__getitem__)
            if lag <= _LONGEST_LAG and hints[picture] == least < hints[depth] and free >= {*both}:
                free -= {*both}
                pairs.append((picture, depth))
    return pairs


def _split(request: Request, image: Path, is_last: bool) -> str:
    """What a test folder or `held_out` names is tested on; without either, the last tenth."""
    names = image.relative_to(request.root.parent).with_suffix("").parts
    named, held_out = sources.named_split(request.root, image.parent), request.options["held_out"]
    if named == "test" or any(sources.is_listed(name, held_out) for name in names):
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
    """Masks such as 7_depth_mask.npy or, as a stereo matcher writes it, 7_valid.png."""
    names = [depth.stem + ending for ending in _MASK_ENDINGS]
    names += [f"{depth.stem.removesuffix('_depth')}_valid.png"]
    return [mask for mask in map(depth.with_name, dict.fromkeys(names)) if mask.exists()]


def _read(request: Request, number: int, image: Path, depth: Path, unit: float | None) -> Frame:
    frame: Frame = {"image": images.read_image(image), "number": number}
    values, size = depth_files.read_any(depth), frame["image"].shape[:2]

    def of_that_size(own: np.ndarray, path: Path) -> np.ndarray:
        if own.ndim != 2 or abs(own.shape[1] * size[0] / (own.shape[0] * size[1]) - 1) > 0.02:
            raise UserError(f"{path} differs in shape from {image}.")
        return transforms.nearest(own, size)

    values = of_that_size(values, depth)
    for mask in _validity(depth):
        marks = arrays.read_npy(mask) if mask.suffix == ".npy" else sources.read_mask(mask)
        values = np.where(of_that_size(marks, mask) > 0, values, 0)
    known = depth_files.check(values, depth)[values > 0]
    # Simulators put the sky at some great distance. With no unit, that shows against the near part.
    metres = unit or 1 / np.quantile(known, 0.1)
    is_near = metres * values <= (request.options["max_depth"] or np.inf)
    if (is_near & (values > 0)).any():  # Otherwise the unit is wrong, and is refused below.
        values = np.where(is_near, values, 0)
    if unit is None:
        return frame | {"depth": values / values.max()}
    plausible = request.options["plausible_metres"]
    return frame | {"depth": depth_files.check(unit * values, depth, plausible)}


SOURCE = Source(
    shots,
    help=(
        "It should hold images with depth files of the same name, such as 7.jpg and 7.png, 7.png "
        "and 7_depth.npy, or rgb/7.png and depth/7.png. Folders named train and test or val "
        "are the splits; otherwise the test split is config.data.held_out, or the last tenth."
    ),
    truths=("sensor", "in_painted", "raw"),
    options={
        "depth_unit": "",
        "relative": False,
        "held_out": "",
        "plausible_metres": (0.2, 150.0),
        "max_depth": 500.0,
    },
    # From revision 1 on: orientation tags, masks of validity and a far limit.
    revision=lambda request: 1,
    published=False,
    is_video=False,
)
