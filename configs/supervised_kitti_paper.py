"""The published fusion network on KITTI raw. The variants are :fcrn and :high_rate.

python run_train.py --config=configs/supervised_kitti_paper.py --config.data.root=KITTI_RAW
"""

from ml_collections import ConfigDict

from depth_motion.configs import supervised_base


def get_config(variant: str = "") -> ConfigDict:
    config = supervised_base.paper(variant)
    data = config.data
    data.name, config.eval.protocol = "kitti_raw", "kitti_centre"
    data.height, data.width, data.crop, data.crop_corner = 375, 1242, (228, 912), (136, 154)
    data.kitti_split = "eigen"  # The paper trains on all frames of the 32 drives.
    return config
