"""Which pixels count, against which truth."""

import dataclasses

import numpy as np
from jaxtyping import Bool, Float

MIN_DEPTH = 0.001


@dataclasses.dataclass(frozen=True)
class Protocol:
    """Metrics are computed for each image and then averaged."""

    truth: str
    crop_name: str = "none"
    # Top, bottom, left and right, as shares of the truth's size. Ends are excluded.
    crop: tuple[float, float, float, float] = (0, 1, 0, 1)
    cap: float = 80.0
    test_size: int | None = None  # Images in the published test split.

    def scored_pixels(self, truth: Float[np.ndarray, "h w"]) -> Bool[np.ndarray, "h w"]:
        """Inside the crop and the depth range. NaN is neither."""
        top, bottom, left, right = (np.repeat(truth.shape, 2) * self.crop).astype(int)
        inside = np.zeros(truth.shape, bool)
        inside[top:bottom, left:right] = True
        return inside & (truth > MIN_DEPTH) & (truth < self.cap)


_GARG = (0.40810811, 0.99189189, 0.03594771, 0.96405229)
# Rows 256-767 and columns 192-1855, of frames that the reader has cut to 768 x 2048.
_CITYSCAPES = (256 / 768, 1.0, 192 / 2048, 1856 / 2048)

PROTOCOLS = {
    "kitti_eigen": Protocol("lidar", "garg", _GARG, test_size=697),
    "kitti_annotated": Protocol("annotated", "garg", _GARG, test_size=652),
    "cityscapes": Protocol("disparity", "cityscapes", _CITYSCAPES, test_size=1525),
    "street": Protocol("exact"),
}
