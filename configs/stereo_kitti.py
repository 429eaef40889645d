"""The default stereo matcher on KITTI 2015. The variants are :cpu and :gpu.

python run_train.py --config=configs/stereo_kitti.py --config.data.root=KITTI_2015
"""

from ml_collections import ConfigDict

from depth_motion.configs import stereo_base


def get_config(size: str = "auto") -> ConfigDict:
    config = stereo_base.recipe("outdoor")
    config.data.flip_rows = False  # A road is always below.
    config.data.right_view.shear = 0.1
    config.model.dilations = (1, 2, 2)
    return stereo_base.sized(config, size, min_steps=4_000)
