"""The default stereo matcher on any generations of Middlebury. The variants are :cpu and :gpu.

python run_train.py --config=configs/stereo_middlebury.py --config.data.root=MIDDLEBURY
"""

from ml_collections import ConfigDict

from depth_motion.configs import stereo_base


def get_config(size: str = "auto") -> ConfigDict:
    config = stereo_base.recipe("indoor")
    config.data.name = "middlebury"
    config.data.right_view.update(shear=0.3, horizontal_scale=0.95, vertical_shift=0.8)
    config.model.width = 48
    return stereo_base.sized(config, size, min_steps=6_000)
