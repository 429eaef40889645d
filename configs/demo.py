"""The default recipe from scratch on a rendered street. It needs no download.

python run_train.py --config=configs/demo.py

`configs/demo.py:busy` has oncoming and crossing traffic, and shadows.
"""

from ml_collections import ConfigDict

from depth_motion import sizes
from depth_motion.configs import base
from depth_motion.errors import choose


def get_config(street: str = "quiet") -> ConfigDict:
    config = base.use_street(base.recipe())
    names = {"quiet": "street", "busy": "busy_street"}
    config.data.name = config.eval.protocol = choose(names, street, "data.name")
    config.data.echo, config.data.flow_zoom = 1, 1.0
    config.metres.camera_height = 1.5
    config.model.encoder.kind, config.model.encoder.frozen = "small", False
    config.loss.weights.upright = 0.25
    config.loss.evidence_margin, config.loss.moving_weight = 0.003, 8.0  # Renders have no noise.
    # On frames this small, flow is too coarse to lead.
    config.loss.weights.parallax, config.loss.weights.on_ground = 0.03, 0.0
    config.loss.scales = (1,)
    config.train.learning_rate, config.loss.weights.smoothness = 3e-3, 0.01
    sizes.steps_unless_epochs(config, 1_500)
    return config
