"""The default view synthesis on side-by-side 3D video. The variants are :cpu and :gpu.

python run_train.py --config=configs/view_synthesis_video.py --config.data.root=FILE_OR_FOLDER
"""

from ml_collections import ConfigDict

from depth_motion.configs import view_synthesis_base


def get_config(size: str = "auto") -> ConfigDict:
    config = view_synthesis_base.recipe()
    config.data.name, config.data.frame_step = "stereo_video", 4
    config.data.height = 208
    config.model.shifts = (-16, 15)  # A film puts things both behind the screen and before it.
    return view_synthesis_base.sized(config, size)
