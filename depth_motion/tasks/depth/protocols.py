"""The published protocols for depth: which pixels count, against which truth."""

import dataclasses
from typing import Any

from depth_motion.tasks.protocol import Protocol, crop_of_pixels

_GARG = (0.40810811, 0.99189189, 0.03594771, 0.96405229)
_CITYSCAPES = crop_of_pixels((256, 768), (192, 1856), (768, 2048))  # Without the bonnet.
_KITTI_CENTRE = crop_of_pixels((136, 364), (154, 1066), (375, 1242))
_NYU_EIGEN = crop_of_pixels((45, 471), (41, 601), (480, 640))
_NYU_CENTRE = crop_of_pixels((6, 234), (8, 312), (240, 320))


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
    "street": Protocol("exact", has_outlines=True),
    "busy_street": Protocol("exact", has_outlines=True),
    **_nyu("nyu", crop_name="eigen", crop=_NYU_EIGEN),
    **_nyu(
        "nyu_centre", crop_name="304x228", crop=_NYU_CENTRE, size=(240, 320), crop_is_input=True
    ),
    **_nyu("nyu_fcrn", pooled=True),
    "folder": Protocol("sensor", cap=None),
}
