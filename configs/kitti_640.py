"""The default recipe scaled up for a GPU and all of KITTI: every batch fresh and augmented.

python run_train.py --config=configs/kitti_640.py --config.data.root=KITTI_RAW
"""

from ml_collections import ConfigDict

from depth_motion.configs import base


def get_config() -> ConfigDict:
    config = base.recipe()
    config.metres.camera_height = 1.65
    config.data.height, config.data.width = 192, 640
    config.data.echo, config.data.colour_jitter = 1, 0.3
    config.model.width, config.model.output_stride = 64, 2
    config.model.encoder.layers, config.model.encoder.frozen = (5, 9, 12), False
    config.loss.scales = (1, 2, 4)
    config.train.num_steps, config.train.batch_size = 50_000, 8
    config.train.learning_rate, config.train.encoder_rate_factor = 1e-3, 0.01
    config.train.checkpoint_seconds = 300.0
    return config
