"""The default recipe on Cityscapes. The variants are :cpu and :gpu.

python run_train.py --config=configs/cityscapes.py --config.data.root=CITYSCAPES
"""

from ml_collections import ConfigDict

from depth_motion.configs import base


def get_config(size: str = "auto") -> ConfigDict:
    config = base.use_cityscapes(base.recipe())
    config.metres.camera_height = 1.22
    config.loss.camera_pitch = 0.04
    return base.sized(config, size, gpu_image=(192, 512))
