"""Every setting of view synthesis, with its default."""

from ml_collections import ConfigDict

from depth_motion import sizes
from depth_motion.configs import base


def _common() -> ConfigDict:
    config = base.common()
    data = config.data
    data.held_out = ""  # For a stereo set or 3D video: what to score on instead of training.
    data.packing = "sbs"  # Of 3D video. Or tb, cross.
    data.frame_step = 1  # Of 3D video: one frame in so many is used.
    data.height, data.width = 160, 384  # Frames are resized to these.
    data.crop = ()  # The height and width of a random window to train on, if not all.
    data.flip = True  # Mirrors the pair and swaps its views.
    data.colour_jitter = 0.0
    config.eval.protocol = "view"
    config.eval.depth_workdir = ""  # A depth model for the DIBR baseline.
    config.model = ConfigDict({"dtype": "auto"})
    config.model.shifts = (0, 47)  # The least and the largest disparity, at that width.
    return config


def recipe() -> ConfigDict:
    """A light head on a frozen encoder."""
    config = _common()
    config.method = "view_synthesis"
    config.data.echo, config.data.echo_pool, config.data.colour_jitter = 4, 128, 0.2
    config.model.width = 32
    config.model.encoder = base.encoder()
    config.model.encoder.pixels_per_token = 16.0
    return config


def sized(config: ConfigDict, size: str) -> ConfigDict:
    """Adds the `:cpu` and `:gpu` sizes to `recipe`."""
    sizes.add_sizes(config, size, batch_size=(4, 16), epochs=(1, 20), min_steps=(1_500, 3_000))
    finer = {"model.width": 64, "model.encoder.pixels_per_token": 10.0}
    sizes.on_gpu(config, base.fine_tuning() | finer)
    return config


def paper(variant: str) -> ConfigDict:
    """Zhu et al.'s twelve layers, or with "reference" Deep3D's eight."""
    if variant not in ("", "reference"):
        raise ValueError("the only variant is reference")
    config = _common()
    config.method, config.eval.protocol = "view_synthesis_paper", "view_centre"
    config.data.height, config.data.width, config.data.crop = 180, 432, (160, 384)

    model = config.model
    model.convolutions = (1, 1, 2, 2, 2) if variant else (2, 2, 3, 3, 2)  # In VGG-16's stages.
    model.every_layer = not variant  # Whether each convolution has a branch, or only four pools.
    model.empty_channel = bool(variant)
    model.encoder = ConfigDict({"weights": "timm/vgg16.tv_in1k", "width": 64})

    train = config.train
    sizes.steps_unless_epochs(config, 100_000)
    train.batch_size, train.optimiser = 64, "sgd"
    train.schedule, train.tenfold_drops, train.warm_up = "steps", (0.2, 0.4, 0.6, 0.8), 0.0
    train.weight_decay, train.max_gradient_norm, train.checkpoint_seconds = 0.0, 0.0, 600.0
    return config
