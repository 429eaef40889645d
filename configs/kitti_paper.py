"""Li et al. 2020 on KITTI raw. It needs a GPU.

python run_train.py --config=configs/kitti_paper.py --config.data.root=KITTI_RAW
"""

from ml_collections import ConfigDict

from depth_motion.configs import base


def get_config() -> ConfigDict:
    return base.paper()
