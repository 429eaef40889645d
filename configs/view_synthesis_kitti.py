"""The default view synthesis on KITTI raw's two colour cameras. :cpu or :gpu.

python run_train.py --config=configs/view_synthesis_kitti.py --config.data.root=KITTI_RAW
"""

from ml_collections import ConfigDict

from depth_motion.configs import view_synthesis_base


def get_config(size: str = "auto") -> ConfigDict:
    return view_synthesis_base.sized(view_synthesis_base.recipe(), size)
