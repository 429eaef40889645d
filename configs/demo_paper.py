"""The paper's networks and losses, narrowed, on the rendered street.

python run_train.py --config=configs/demo_paper.py
"""

from ml_collections import ConfigDict

from depth_motion import sizes
from depth_motion.configs import base


def get_config() -> ConfigDict:
    config = base.use_street(base.paper())
    config.data.height, config.data.width = 32, 96
    config.model.encoder.width, config.model.motion_width = 8, 4
    # A run this short needs more help: depth must not go flat before the camera's motion is
    # learned, and neither the cycle nor the priors may hold motion at zero.
    weights = config.loss.weights
    weights.depth_variance, weights.translation_cycle, weights.depth_smoothing = 1e-4, 0.01, 0.05
    weights.motion_sparsity, weights.motion_smoothing = 0.04, 0.2
    config.loss.norm_noise, config.loss.norm_noise_ramp, config.loss.motion_burn_in = 0.1, 0.5, 0.2
    sizes.steps_unless_epochs(config, 2_000)
    config.train.batch_size, config.train.adam_b2 = 2, 0.99
    config.train.learning_rate, config.train.schedule, config.train.warm_up = 2e-3, "cosine", 0.03
    config.train.collapse_grace_steps = 1_000
    return config
