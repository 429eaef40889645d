"""The published fusion network on NYUv2. The variants are :fcrn, :high_rate and :small.

python run_train.py --config=configs/supervised_nyu_paper.py --config.data.root=NYU
depth-motion sweep --config=supervised_nyu_paper --config.data.root=NYU
"""

from ml_collections import ConfigDict

from depth_motion.configs import supervised_base


def get_config(variant: str = "") -> ConfigDict:
    return supervised_base.paper(variant)


get_sweep = supervised_base.ablations
