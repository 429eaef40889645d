"""Which pixels count, against which truth."""

import dataclasses
from fractions import Fraction
from typing import Any, Literal

import numpy as np
from jaxtyping import Bool, Float

from depth_motion.ops.resize import Size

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
    scores: Literal["depth", "disparity", "view"] = "depth"
    size: Size | None = None  # At which truth is compared, if not at its own.
    crop_is_input: bool = False  # Whether a network that trained on such crops sees only the crop.
    caps_truth: bool = True  # Whether truth beyond the cap is left out. Predictions are clipped.
    pooled: bool = False
    pooled_on: tuple[str, ...] = ()  # Datasets whose own benchmark pools.
    dense: bool = False  # Whether the truth is complete enough for the edge metric.
    otherwise: str = ""  # The protocol for files that hold only another kind of truth.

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


def _pixels(rows: tuple[int, int], columns: tuple[int, int], size: Size) -> Crop:
    """Exact shares, so that no rounding moves an edge."""
    return (*(Fraction(y, size[0]) for y in rows), *(Fraction(x, size[1]) for x in columns))


_GARG = (0.40810811, 0.99189189, 0.03594771, 0.96405229)
_CITYSCAPES = _pixels((256, 768), (192, 1856), (768, 2048))  # The reader has cut off the bonnet.
_KITTI_CENTRE = _pixels((136, 364), (154, 1066), (375, 1242))
_NYU_EIGEN = _pixels((45, 471), (41, 601), (480, 640))
_NYU_CENTRE = _pixels((6, 234), (8, 312), (240, 320))
_STEREO = Protocol("non_occluded", cap=None, scores="disparity", pooled_on=("kitti2015",))
_VIEW = Protocol("right_view", cap=None, scores="view", size=(160, 384))


def _nyu(name: str, **settings: Any) -> dict[str, Protocol]:
    """One protocol against depth whose holes were filled, and one against the sensor's own."""
    raw = Protocol("raw", cap=10.0, test_size=654, dense=True, **settings)
    filled = dataclasses.replace(raw, truth="in_painted", otherwise=f"{name}_raw")
    return {name: filled, filled.otherwise: raw}


PROTOCOLS = {
    "kitti_eigen": Protocol("lidar", "garg", _GARG, test_size=697),
    "kitti_annotated": Protocol("annotated", caps_truth=False, test_size=652),
    "kitti_centre": Protocol("lidar", "912x228", _KITTI_CENTRE, test_size=697, crop_is_input=True),
    "cityscapes": Protocol("disparity", "cityscapes", _CITYSCAPES, test_size=1525),
    "street": Protocol("exact"),
    **_nyu("nyu", crop_name="eigen", crop=_NYU_EIGEN),
    **_nyu(
        "nyu_centre", crop_name="304x228", crop=_NYU_CENTRE, size=(240, 320), crop_is_input=True
    ),
    **_nyu("nyu_fcrn", pooled=True),
    "folder": Protocol("sensor", cap=None),
    "stereo": _STEREO,
    "stereo_all": dataclasses.replace(_STEREO, truth="all_pixels"),
    "view": _VIEW,
    "view_centre": dataclasses.replace(
        _VIEW, crop_name="384x160", crop=_pixels((10, 170), (24, 408), (180, 432)), size=(180, 432),
        crop_is_input=True,
    ),
}  # fmt: skip
