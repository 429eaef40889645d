"""Li et al. 2020 on Cityscapes. It needs a GPU.

python run_train.py --config=configs/cityscapes_paper.py --config.data.root=CITYSCAPES
"""

from ml_collections import ConfigDict

from depth_motion.configs import base


def get_config() -> ConfigDict:
    return base.use_cityscapes(base.paper())
