"""Classical matchers, which need no training: :census, :bm, :sgbm, :ssd, :ncc or :bp.

python run_eval.py --config=configs/stereo_baseline.py:ncc --config.data.root=KITTI_2015
"""

from ml_collections import ConfigDict

from depth_motion.configs import stereo_base


def get_config(variant: str = "census") -> ConfigDict:
    config = stereo_base.matcher("census")
    config.method, config.model.matcher = "stereo_baseline", variant
    return config
