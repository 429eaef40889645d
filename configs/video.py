"""The default recipe on your own video or folder of frames, with intrinsics learned.

python run_train.py --config=configs/video.py --config.data.root=FILE_OR_FOLDER
"""

from ml_collections import ConfigDict

from depth_motion.configs import base


def get_config() -> ConfigDict:
    config = base.recipe()
    config.data.name, config.eval.protocol = "footage", ""
    config.data.height, config.data.width = 160, 256
    config.data.follow_aspect, config.data.min_shift = True, 0.01
    config.model.intrinsics = "per_video"
    config.loss.driving = False  # For a dashcam, set it.
    config.loss.scales = (1, 2, 4, 8)  # A hand-held camera can turn far between frames.
    config.train.num_steps = 3_000
    return config
