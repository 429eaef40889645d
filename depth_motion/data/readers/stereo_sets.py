"""The one reader of every dataset in `stereo_layouts`."""

import dataclasses
import functools
import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from depth_motion.data import transforms
from depth_motion.data.readers.stereo_layouts import SETS, Layout, StereoSet
from depth_motion.data.sources import Frame, Request, Shot, Source, is_listed
from depth_motion.errors import UserError
from depth_motion.io import files, images

# The right view's exposure and its lighting each differ with odds of 0.2: either one, then both.
_OTHER_LIGHT_ODDS = (0.16, 0.16, 0.04)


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

    def truth(self, with_occlusions: bool) -> list[Path]:
        """The disparity file and the masks that go with it, or nothing."""
        layout = self.layout
        template = (with_occlusions and layout.with_occlusions) or layout.truth
        found = self._find(template)[:1]
        masks = [path for template in layout.masks for path in self._find(template)[:1]]
        use_masks = found and len(masks) == len(layout.masks) and not with_occlusions
        return found + masks if use_masks else found

    def other_lights(self) -> dict[Path, float]:
        """The right view under other light, with the odds of training on each."""
        groups = zip(map(self._find, self.layout.other_lights), _OTHER_LIGHT_ODDS, strict=False)
        return {path: odds / len(paths) for paths, odds in groups for path in paths}

    def _find(self, template: str) -> list[Path]:
        literal = {key: glob.escape(value or "") for key, value in self.groups.items()}
        return sorted(self.base.glob(template.format(**literal)))


def shots(dataset: StereoSet, request: Request, downloads: Path) -> Iterator[Shot]:
    """One shot for each pair of the split that has what the request needs."""
    del downloads
    held_out = request.options["held_out"] or dataset.usually_held_out
    needs_truth = "disparity" in request.fields
    for left in files.walk(request.root, images.SUFFIXES):
        for pair in _fitting(dataset, left):
            scene = pair.groups["scene"]
            is_test = bool(pair.groups.get("test")) or is_listed(scene, held_out)
            if is_test != (request.split == "test"):
                break
            truth = pair.truth(request.truth == "all_pixels") if needs_truth else []
            if needs_truth and not truth:
                continue
            lights = pair.other_lights() if truth and not request.truth else {}
            watched = [left, *[pair.right] * ("right" in request.fields), *truth, *lights]
            read = functools.partial(_read, request, pair, truth, lights)
            yield Shot(scene, watched, [read], "stereo")
            break


def _fitting(dataset: StereoSet, left: Path) -> Iterator[_Pair]:
    text = os.fspath(left)
    for layout in dataset.layouts:
        if match := re.search(f"/{layout.left}$", text):
            yield _Pair(layout, left, files.location(text[: match.start() + 1]), match.groupdict())


def _read(request: Request, pair: _Pair, truth: list[Path], lights: dict[Path, float]) -> Frame:
    left = images.read_image(pair.left)

    def same_size(values: np.ndarray, path: Path) -> np.ndarray:
        if values.shape[:2] != left.shape[:2]:
            raise UserError(f"{path} differs in size from {pair.left}.")
        return values

    frame: Frame = {"image": left, "number": 0}
    if "right" in request.fields:
        frame["right"] = same_size(images.read_image(pair.right), pair.right)
    if lights:
        frame["other_rights"] = [same_size(images.read_image(path), path) for path in lights]
        frame["other_odds"] = np.array(list(lights.values()), np.float32)
    if truth:
        (path, *masks), layout = truth, pair.layout
        frame["disparity"] = disparity = same_size(layout.decode(path), path).astype(np.float32)
        if masks and layout.visible:
            disparity[~same_size(layout.visible(disparity, *masks), masks[0])] = np.nan
        if request.truth != "all_pixels":
            disparity[disparity > np.arange(left.shape[1])] = np.nan  # Outside the right view.
    while not request.truth and frame["image"].shape[1] > (request.options["max_width"] or np.inf):
        height, width = frame["image"].shape[:2]
        frame = transforms.apply_view(frame, transforms.View((height // 2, width // 2)))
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
        options={"held_out": "", "max_width": 0},
        is_video=False,
    )
    for name, dataset in SETS.items()
}
