"""The default recipe on KITTI raw. The variants are :cpu and :gpu.

python run_train.py --config=configs/kitti.py --config.data.root=KITTI_RAW
"""

from ml_collections import ConfigDict

from depth_motion.configs import base


def get_config(size: str = "auto") -> ConfigDict:
    config = base.recipe()
    config.metres.camera_height = 1.65
    return base.sized(config, size, gpu_image=(192, 640))
