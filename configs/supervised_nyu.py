"""The default supervised recipe on NYUv2. The variants are :cpu and :gpu.

python run_train.py --config=configs/supervised_nyu.py --config.data.root=NYU
"""

from ml_collections import ConfigDict

from depth_motion.configs import supervised_base


def get_config(size: str = "auto") -> ConfigDict:
    return supervised_base.sized(supervised_base.recipe(), size)
