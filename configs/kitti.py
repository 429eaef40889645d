"""The default recipe on KITTI raw, sized for a laptop.

python run_train.py --config=configs/kitti.py --config.data.root=KITTI_RAW
"""

from ml_collections import ConfigDict

from depth_motion.configs import base


def get_config() -> ConfigDict:
    config = base.recipe()
    config.metres.camera_height = 1.65
    return config
