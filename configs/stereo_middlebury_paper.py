"""MC-CNN as published, on Middlebury. The variants are :fast and :accurate.

python run_train.py --config=configs/stereo_middlebury_paper.py --config.data.root=MIDDLEBURY
"""

from ml_collections import ConfigDict

from depth_motion.configs import stereo_base


def get_config(variant: str = "") -> ConfigDict:
    return stereo_base.paper("middlebury", variant)
