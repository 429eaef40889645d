"""A protocol of evaluation, and what scoring one image under it gives."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from depth_motion.io.images import Map, Rgb
from depth_motion.ops.resize import Size

Scores = dict[str, dict[str, float]]  # By row of the table, then by metric. The first row leads.
Pictures = dict[str, Rgb]  # By title: the input, the prediction, then any others.
# The pixels behind all rows of an image's scores, behind each row, or behind each of its metrics.
Weights = int | Mapping[str, int | Mapping[str, float]]
MIN_DEPTH = 0.001
Crop = tuple[float | Fraction, ...]


@dataclasses.dataclass(frozen=True)
class Protocol:
    """Unless they are `pooled`, metrics are computed for each image and then averaged."""

    truth: str
    crop_name: str = "none"
    # Top, bottom, left and right, as shares of the truth's size. Ends are excluded.
    crop: Crop = (0, 1, 0, 1)
    cap: float | None = 80.0
    test_size: int | None = None  # Images in the published test split.
    size: Size | None = None  # At which truth is compared, if not at its own.
    stored_size: Size | None = None  # Of the images, if not the network's.
    crop_is_input: bool = False  # Whether a network that trained on such crops sees only the crop.
    caps_truth: bool = True  # Whether truth beyond the cap is left out. Predictions are clipped.
    pooled: bool = False
    pooled_on: tuple[str, ...] = ()  # Datasets whose own benchmark pools.
    dense: bool = False  # Whether the truth is complete enough for the edge metric.
    has_outlines: bool = False  # Whether they are exact to the pixel.
    otherwise: str = ""  # The protocol for files that hold only another kind of truth.
    # From a predictor, for a protocol that reads its own files, with no preparation.
    score: "Callable[[Any], Scoring] | None" = None
    score_saved: "Callable[[Any], Scoring] | None" = None  # The same, from a `Saved`.
    facts: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Stated with its scores.

    def window(self, size: Size) -> tuple[slice, slice]:
        """The crop's rows and columns in a map of this size."""
        sides = size[0], size[0], size[1], size[1]
        top, bottom, left, right = (int(x * side) for x, side in zip(self.crop, sides, strict=True))
        return slice(top, bottom), slice(left, right)

    def scored_pixels(self, truth: Float[np.ndarray, "h w"]) -> Bool[np.ndarray, "h w"]:
        """Inside the crop and the depth range. NaN is neither."""
        inside = np.zeros(truth.shape, bool)
        inside[self.window(truth.shape)] = True
        farthest = self.cap if self.cap and self.caps_truth else np.inf
        return inside & (truth > MIN_DEPTH) & (truth < farthest)


def crop_of_pixels(rows: tuple[int, int], columns: tuple[int, int], size: Size) -> Crop:
    """Exact shares, so that no rounding moves an edge."""
    return (*(Fraction(y, size[0]) for y in rows), *(Fraction(x, size[1]) for x in columns))


class Scored(NamedTuple):
    """One image's result."""

    shot: str
    scores: Scores
    draw: Callable[[], Pictures]
    pixels: Weights = 1
    name: str = ""  # By default, the shot's.
    figures: Callable[[], Pictures] | None = None  # At full size, with keys. By default, `draw`'s.
    prediction: Map | None = None  # What was scored, for a task whose predictions can be saved.
    files: Mapping[str, Callable[[Path], None]] = {}  # Writers of what is kept with the scores.


class Scoring(NamedTuple):
    """Every image's result, and what has to be stated with their averages."""

    images: Iterator[Scored]
    facts: Mapping[str, Any]
    size: int = 0  # Of the whole split in images, if the protocol's `test_size` does not say.
    order: Sequence[str] = ()  # Of their names in a published list.
