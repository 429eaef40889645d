"""The default supervised recipe on your own images and depth files. :cpu or :gpu.

python run_train.py --config=configs/supervised_folder.py --config.data.root=DIR \\
    --config.data.depth_unit=millimetres
"""

from ml_collections import ConfigDict

from depth_motion.configs import supervised_base


def get_config(size: str = "auto") -> ConfigDict:
    config = supervised_base.recipe()
    config.data.name, config.eval.protocol = "depth_pairs", "folder"
    config.data.follow_aspect = True
    return supervised_base.sized(config, size)
