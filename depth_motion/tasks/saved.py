"""Predictions on the disk, which are scored in place of a model."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from depth_motion.data import scored_frames
from depth_motion.data.prepared import Frames
from depth_motion.data.sources import Frame
from depth_motion.errors import UserError
from depth_motion.io import arrays, files


@dataclasses.dataclass(frozen=True)
class Saved:
    """It has what the evaluator asks of a predictor. The config names the data and the protocol."""

    path: Path
    form: str
    metres: float  # In one of its units. 0 is unknown.
    config: ConfigDict
    task: str
    step: None = None
    videos: Sequence[str] = ()

    @property
    def units(self) -> str:
        return "metres" if self.metres else "relative"

    def reader(
        self, frames: Frames, is_scored: Callable[[Frame], bool]
    ) -> Callable[[Frame], np.ndarray]:
        """What gives a frame's map: from an array, from numbered files, or from named ones."""
        if self.path.is_dir():
            paths = files.list_files(self.path, (".npy",))
            scored = (frame for _, frame in frames.by_shot() if is_scored(frame))
            # Where the images lie in the root itself, numbered files are named after them.
            is_flat = "/" not in next(scored, {}).get("place", "/")
            if is_flat or not paths or not all(path.stem.isdecimal() for path in paths):
                return lambda frame: arrays.read_npy(scored_frames.find(self.path, frame, ".npy"))
            places = self._places(len(paths), frames, is_scored)
            return lambda frame: arrays.read_npy(paths[places[frame["name"]]])
        maps = arrays.open_maps(self.path)
        places = self._places(len(maps), frames, is_scored)
        return lambda frame: maps[places[frame["name"]]]

    def _places(
        self, count: int, frames: Frames, is_scored: Callable[[Frame], bool]
    ) -> dict[str, int]:
        """There is a map for each line of the published list, or for each frame that is scored."""
        names = [frame["name"] for _, frame in frames.by_shot() if is_scored(frame)]
        is_listed = bool(frames.order) and set(names) <= set(frames.order)
        order = (
            frames.order
            if is_listed and count == len(frames.order)
            else in_order(names, frames.order)
        )
        if count != len(order) or len(set(names)) < len(names):
            listed = f", or for each of the {len(frames.order)} in the published list" * is_listed
            raise UserError(
                f"{self.path} holds {count} predictions. It needs one for each of the "
                f"{len(set(names))} images that are scored{listed}."
            )
        return {name: place for place, name in enumerate(order)}


def in_order(names: Iterable[str], published: Sequence[str]) -> list[str]:
    """As the published list has them. With none, they stay as they are."""
    places = {name: place for place, name in enumerate(published)}
    return sorted(names, key=lambda name: places.get(name, len(places)))
