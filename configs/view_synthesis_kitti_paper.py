"""The published twelve-layer network on KITTI raw. The variant :reference is Deep3D.

python run_train.py --config=configs/view_synthesis_kitti_paper.py --config.data.root=KITTI_RAW
"""

from ml_collections import ConfigDict

from depth_motion.configs import view_synthesis_base


def get_config(variant: str = "") -> ConfigDict:
    return view_synthesis_base.paper(variant)
