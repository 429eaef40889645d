"""Fitting the default recipe to one clip, whose camera and path bundle adjustment has found.

depth-motion reconstruct --input=VIDEO_OR_FRAMES --output=DIR
"""

from ml_collections import ConfigDict

from depth_motion.configs import video


def get_config(size: str = "auto") -> ConfigDict:
    config = video.get_config(size)
    config.train.minutes = 2.0
    config.train.validations = 0
    config.data.needs_parallax = False  # The adjustment has decided that.
    config.train.collapse_grace_steps = 10**9  # Flat depth may be right, as of a wall.
    return config
