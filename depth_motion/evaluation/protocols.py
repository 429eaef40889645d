"""Which pixels count, against which truth."""

import dataclasses
from typing import Literal

import numpy as np
from jaxtyping import Bool, Float

from depth_motion.ops.resize import Size

MIN_DEPTH = 0.001
Crop = tuple[float, float, float, float]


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
    pooled: bool = False
    dense: bool = False  # Whether the truth is complete enough for the edge metric.

    def window(self, size: Size) -> tuple[slice, slice]:
        """The crop's rows and columns in a map of this size."""
        top, bottom, left, right = (np.repeat(size[:2], 2) * self.crop + 1e-6).astype(int).tolist()
        return slice(top, bottom), slice(left, right)

    def scored_pixels(self, truth: Float[np.ndarray, "h w"]) -> Bool[np.ndarray, "h w"]:
        """Inside the crop and the depth range. NaN is neither."""
        inside = np.zeros(truth.shape, bool)
        inside[self.window(truth.shape)] = True
        return inside & (truth > MIN_DEPTH) & (truth < (self.cap or np.inf))


def _pixels(rows: tuple[int, int], columns: tuple[int, int], size: Size) -> Crop:
    return rows[0] / size[0], rows[1] / size[0], columns[0] / size[1], columns[1] / size[1]


_GARG = (0.40810811, 0.99189189, 0.03594771, 0.96405229)
_CITYSCAPES = _pixels((256, 768), (192, 1856), (768, 2048))  # The reader has cut off the bonnet.
_KITTI_CENTRE = _pixels((136, 364), (154, 1066), (375, 1242))
_NYU = Protocol("sensor", cap=10.0, test_size=654, dense=True)
_VIEW = Protocol("right_view", cap=None, scores="view", size=(160, 384))

PROTOCOLS = {
    "kitti_eigen": Protocol("lidar", "garg", _GARG, test_size=697),
    "kitti_annotated": Protocol("annotated", "garg", _GARG, test_size=652),
    "kitti_centre": Protocol("lidar", "912x228", _KITTI_CENTRE, test_size=697, crop_is_input=True),
    "cityscapes": Protocol("disparity", "cityscapes", _CITYSCAPES, test_size=1525),
    "street": Protocol("exact"),
    "nyu": dataclasses.replace(
        _NYU, crop_name="eigen", crop=_pixels((45, 471), (41, 601), (480, 640))
    ),
    "nyu_centre": dataclasses.replace(
        _NYU, crop_name="304x228", crop=_pixels((6, 234), (8, 312), (240, 320)), size=(240, 320),
        crop_is_input=True,
    ),
    "nyu_fcrn": dataclasses.replace(_NYU, pooled=True),
    "folder": Protocol("sensor", cap=None),
    "stereo": Protocol("non_occluded", cap=None, scores="disparity"),
    "stereo_all": Protocol("all_pixels", cap=None, scores="disparity"),
    "view": _VIEW,
    "view_centre": dataclasses.replace(
        _VIEW, crop_name="384x160", crop=_pixels((10, 170), (24, 408), (180, 432)), size=(180, 432),
        crop_is_input=True,
    ),
}  # fmt: skip
