"""A tiny run of each method that learns from pairs or from true depth."""

import numpy as np

from tests.helpers import configure, save, stereo_pair

_ENCODER = {"model.encoder.kind": "small", "model.encoder.weights": "", "model.encoder.width": 2}
_SMALL = {"data.height": 32, "data.width": 64, "train.batch_size": 2, "train.num_steps": 3}
_VIEWS = _SMALL | {"data.name": "kitti2015", "model.shifts": (0, 5)}
_DEPTHS = _SMALL | {"data.name": "depth_pairs", "data.depth_unit": "mm", "eval.protocol": "nyu"}
_NARROW = {"model.encoder.weights": "", "model.encoder.width": 2}
TINY = {
    "stereo_kitti": {
        "model.width": 8,
        "data.strip": (8, 32),
        "train.num_steps": 60,
        "stereo.blur_sigma": 0,
    },
    "view_synthesis_kitti": _VIEWS | _ENCODER | {"model.width": 4},
    "view_synthesis_kitti_paper:reference": _VIEWS
    | _NARROW
    | {
        "data.height": 36,
        "data.width": 72,
        "data.crop": (32, 64),
        "model.convolutions": (1,) * 5,
        "model.shifts": (3, 4),
        "eval.protocol": "view",
    },
    "supervised_folder": _DEPTHS | _ENCODER | {"model.width": 4, "model.fine_width": 4},
    "supervised_nyu_paper:small": _DEPTHS | _NARROW | {"model.width": 16, "train.optimiser": "sgd"},
}


def write_data(root):
    """Three pairs to train on and one to score, as KITTI 2015 and as images with depth."""
    for number in (1, 2, 3, 33):
        left, right, disparity = stereo_pair(number, (48, 96))
        name, split = f"{number:06d}_10.png", "test" if number == 33 else "train"
        save(root / "pairs/image_2" / name, left)
        save(root / "pairs/image_3" / name, right)
        save(root / "pairs/disp_noc_0" / name, np.uint16(256 * disparity))
        shaded = left // 4 + np.uint8(20 * disparity)[..., None]  # What is nearer is brighter.
        save(root / f"depths/{split}/{number}.jpg", shaded)
        save(root / f"depths/{split}/{number}.png", np.uint16(18_000 / disparity))
    return root


def tiny_config(name, root, changes=()):
    folder = root / ("depths" if name.startswith("supervised") else "pairs")
    return configure(name, TINY[name] | {"data.root": folder} | dict(changes))
