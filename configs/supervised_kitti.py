"""The default supervised recipe on KITTI raw's lidar. The variants are :cpu and :gpu.

python run_train.py --config=configs/supervised_kitti.py --config.data.root=KITTI_RAW
"""

from ml_collections import ConfigDict

from depth_motion.configs import supervised_base


def get_config(size: str = "auto") -> ConfigDict:
    config = supervised_base.recipe()
    config.data.name, config.eval.protocol = "kitti_raw", "kitti_eigen"
    config.data.height, config.data.width, config.data.echo = 160, 528, 8
    config.loss.gradient_weight = 0.0  # Lidar points have no neighbours.
    # A zoom about the centre, with depth divided by it, keeps the road where it belongs.
    config.data.zoom, config.data.crop_corner = 1.5, (0, 0)
    return supervised_base.sized(config, size)
