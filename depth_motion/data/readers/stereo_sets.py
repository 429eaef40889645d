"""The one reader of every dataset in `stereo_layouts`."""

import collections
import dataclasses
import functools
import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from depth_motion.data import sources, transforms
from depth_motion.data.readers.stereo_layouts import SETS, Layout, StereoSet
from depth_motion.data.sources import Frame, Request, Shot, Source
from depth_motion.errors import UserError, choose
from depth_motion.io import files, images

# The right view's exposure and its lighting each differ with odds of 0.2: either one, then both.
_OTHER_LIGHT_ODDS = (0.16, 0.16, 0.04)
_RESOLUTIONS = {"quarter": 750, "half": 1500, "full": 3000}  # Middlebury's largest widths.


@dataclasses.dataclass(frozen=True)
class _Pair:
    """A left image that fits a layout."""

    layout: Layout
    left: Path
    base: Path  # What the layout's templates are relative to.
    groups: dict[str, str]

    @property
    def right(self) -> Path:
        return self.base / self.layout.right.format(**self.groups)

    def truth(self, request: Request) -> list[Path]:
        """The disparity file and the masks that go with it, if they are wanted and there."""
        if "disparity" not in request.fields:
            return []
        layout, with_occlusions = self.layout, request.truth == "all_pixels"
        template = (with_occlusions and layout.with_occlusions) or layout.truth
        found = self.find(template)[:1]
        masks = [path for template in layout.masks for path in self.find(template)[:1]]
        use_masks = found and len(masks) == len(layout.masks) and not with_occlusions
        return found + masks if use_masks else found

    def other_lights(self) -> dict[Path, float]:
        """The right view under other light, with the odds of training on each."""
        groups = zip(map(self.find, self.layout.other_lights), _OTHER_LIGHT_ODDS, strict=False)
        return {path: odds / len(paths) for paths, odds in groups for path in paths}

    def find(self, template: str) -> list[Path]:
        """The files that fit one of the layout's templates."""
        literal = {key: glob.escape(value or "") for key, value in self.groups.items()}
        return sorted(self.base.glob(template.format(**literal))) if template else []


def shots(dataset: StereoSet, request: Request, downloads: Path) -> Iterator[Shot]:
    """One shot for each pair of the split that has what the request needs."""
    del downloads
    pairs, widest = _once_each(request, _pairs(dataset, request)), request.options["max_width"]
    if request.truth and dataset.has_sizes:
        widest = choose(_RESOLUTIONS, request.options["resolution"], "data.resolution")
        pairs = _once_a_scene(pairs, widest)
    elif request.truth:
        widest = 0
    for pair in pairs:
        truth = pair.truth(request)
        lights = pair.other_lights() if truth and not request.truth else {}
        objects = pair.find(pair.layout.foreground) if truth and request.truth else []
        watched = [
            pair.left,
            *[pair.right] * ("right" in request.fields),
            *truth,
            *lights,
            *objects,
        ]
        read = functools.partial(_read, request, pair, truth, lights, objects, widest)
        yield Shot(
            pair.groups["scene"],
            watched,
            [read],
            "stereo",
            scene=sources.without_variant(pair.groups["scene"]),
            pictures={0: pair.left},
        )


def _pairs(dataset: StereoSet, request: Request) -> Iterator[_Pair]:
    held_out = request.options["held_out"] or dataset.usually_held_out
    for left in files.walk(request.root, images.suffixes()):
        for pair in _fitting(dataset, left):
            is_test = bool(pair.groups.get("test")) or sources.is_listed(
                pair.groups["scene"], held_out
            )
            if is_test != (request.split == "test"):
                break
            if "disparity" not in request.fields or pair.truth(request):
                yield pair
                break


def _once_each(request: Request, pairs: Iterable[_Pair]) -> list[_Pair]:
    """KITTI 2012 has each pair in grey, which its benchmark matches, and in colour."""
    kept: dict[tuple[Path, str], _Pair] = {}
    wanted = "image_0" if "disparity" in request.fields else "colored_0"
    for pair in pairs:
        is_twin = pair.left.parent.name in ("image_0", "colored_0")
        key = (pair.base if is_twin else pair.left, pair.groups["scene"])
        if key not in kept or pair.left.parent.name == wanted:
            kept[key] = pair
    return list(kept.values())


def _once_a_scene(pairs: Iterable[_Pair], widest: int) -> list[_Pair]:
    """Of each scene's sizes and variants, the one nearest to the published one at that width."""
    copies = collections.defaultdict(list)
    for pair in pairs:
        copies[sources.without_variant(pair.groups["scene"])].append(pair)

    def preference(pair: _Pair) -> tuple[bool, bool, int, bool]:
        scene, width = pair.groups["scene"], images.read_size(pair.left)[1]
        is_small = width <= widest // 2  # It would have to be enlarged.
        is_variant = scene != sources.without_variant(scene)
        return is_small, is_variant, -width if is_small else width, "imperfect" in scene

    chosen = [min(own, key=preference) for own in copies.values()]
    for pair in chosen:
        if preference(pair)[0] and widest > min(_RESOLUTIONS.values()):
            raise UserError(
                f"{pair.left} is that scene's largest copy, and too small for "
                "config.data.resolution. Download a larger one, or score at a lower resolution."
            )
    return chosen


def _fitting(dataset: StereoSet, left: Path) -> Iterator[_Pair]:
    text = os.fspath(left)
    for layout in dataset.layouts:
        if match := re.search(f"/{layout.left}$", text):
            yield _Pair(layout, left, files.location(text[: match.start() + 1]), match.groupdict())


def _read(
    request: Request,
    pair: _Pair,
    truth: list[Path],
    lights: dict[Path, float],
    objects: list[Path],
    widest: int,
) -> Frame:
    others = [*[pair.right] * ("right" in request.fields), *lights]
    left, *rights = images.read_images(pair.left, *others)

    def same_size(values: np.ndarray, path: Path) -> np.ndarray:
        if values.shape[:2] != left.shape[:2]:
            raise UserError(f"{path} differs in size from {pair.left}.")
        return values

    frame: Frame = {"image": left, "number": 0}
    if rights:
        frame["right"], *frame["other_rights"] = map(same_size, rights, others)
    if lights:
        frame["other_odds"] = np.array(list(lights.values()), np.float32)
    if truth:
        (path, *masks), layout = truth, pair.layout
        frame["disparity"] = disparity = same_size(layout.decode(path), path).astype(np.float32)
        if masks and layout.visible:
            disparity[~same_size(layout.visible(disparity, *masks), masks[0])] = np.nan
        if request.truth != "all_pixels" and not (request.truth and layout.is_official(masks)):
            disparity[disparity > np.arange(left.shape[1])] = np.nan  # Outside the right view.
    for path in objects:
        frame["mask"] = same_size(sources.read_mask(path), path)
    while frame["image"].shape[1] > (widest or np.inf):
        height, width = frame["image"].shape[:2]
        frame = transforms.crop_and_resize(frame, transforms.Crop((height // 2, width // 2)))
    return frame


SOURCES = {
    name: Source(
        functools.partial(shots, dataset),
        help=(
            f"Download any part of it from {dataset.site} and unzip it there, as "
            f"{dataset.example}. The test split is config.data.held_out (by default "
            f"{dataset.usually_held_out or 'the published one'})."
        ),
        truths=("non_occluded", "all_pixels", "right_view"),
        options={"held_out": "", "max_width": 0}
        | ({"resolution": "quarter"} if dataset.has_sizes else {}),
        # From revision 1 on, scoring keeps every official pixel, at the stated resolution.
        revision=lambda request: int(bool(request.truth)),
        is_video=False,
    )
    for name, dataset in SETS.items()
}
