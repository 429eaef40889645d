"""MC-CNN as published, on KITTI 2015. The variants are :fast and :accurate.

python run_train.py --config=configs/stereo_kitti_paper.py --config.data.root=KITTI_2015
"""

from ml_collections import ConfigDict

from depth_motion.configs import stereo_base


def get_config(variant: str = "") -> ConfigDict:
    return stereo_base.paper("kitti2015", variant)
