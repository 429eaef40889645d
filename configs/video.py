"""The default recipe on your own video or frames, calibrated or not. It has :cpu and :gpu.

python run_train.py --config=configs/video.py --config.data.root=FILE_OR_FOLDER
"""

from ml_collections import ConfigDict

from depth_motion import sizes
from depth_motion.configs import base


def get_config(size: str = "auto") -> ConfigDict:
    config = base.recipe()
    config.data.name, config.eval.protocol = "footage", ""
    config.data.height, config.data.width = 160, 256
    config.data.follow_aspect, config.data.min_shift = True, 0.01
    known = config.data.get_ref("intrinsics")
    sizes.derive(
        config.model, "intrinsics", lambda own: "given" if own.get() else "per_video", known
    )
    config.loss.driving = False  # For a dashcam, set it.
    return base.sized(config, size, gpu_image=(256, 416), min_steps=3_000)
