"""Another name for configs/kitti.py:gpu.

python run_train.py --config=configs/kitti_640.py --config.data.root=KITTI_RAW
"""

from ml_collections import ConfigDict

from depth_motion.configs import kitti


def get_config() -> ConfigDict:
    return kitti.get_config("gpu")
