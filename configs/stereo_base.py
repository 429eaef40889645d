"""Every setting of stereo matching, with its default."""

from ml_collections import ConfigDict

from depth_motion import sizes
from depth_motion.configs import base

# docs/stereo.md explains them. None leaves a constant as the preset has it.
_CONSTANTS = (
    "p1", "p2", "q1", "q2", "v", "edge", "blur_sigma", "blur_threshold", "arm_length",
    "arm_threshold", "aggregations_before", "aggregations_after", "interpolate", "exact",
    "unseen_cost",
)  # fmt: skip


def matcher(preset: str) -> ConfigDict:
    """What every matcher has, learned or not."""
    config = base.common()
    config.data.name = "kitti2015"  # docs/data.md lists the stereo sets.
    config.data.held_out = ""  # Ids and scenes to score on, such as "33-40" or "Pipes,alley*".
    config.eval.protocol = "stereo"  # Or stereo_all, which includes occluded pixels.
    config.stereo = ConfigDict(dict.fromkeys(_CONSTANTS))
    config.stereo.preset = preset
    config.stereo.disparities = 0  # How many to search. With 0, the range follows each pair.
    config.model = ConfigDict({"dtype": "auto"})
    return config


def recipe(preset: str) -> ConfigDict:
    """A narrow, dilated fast network, trained on whole rows."""
    config = matcher(preset)
    config.method = "stereo_matching"

    data = config.data
    data.max_width = 1600  # Wider training pairs are halved until they fit.
    data.bottom_rows = 0  # If set, only these are trained on.
    data.strip = (32, 128)  # The height and width of an example.
    data.flip_rows = True
    data.both_views = _distortion(horizontal_scale=0.85, shear=0.2, brightness=0.7, contrast=1.5)
    data.right_view = _distortion(brightness=0.3, contrast=1.15, vertical_shift=0.4)

    model = config.model
    model.width, model.dilations = 32, (1, 1)
    model.census_radius = 2  # Of the soft census transform that comes first; 0 is none.
    model.dense_layers, model.dense_width = 0, 384  # Any dense layers make it the accurate one.

    config.loss = loss = ConfigDict()
    loss.kind = "rows"  # Or patches, each with one false match.
    loss.temperature = 0.04  # Of the softmax over a row's cosines.
    loss.margin = 0.2
    loss.offsets = (1.0, 4.0, 10.0)  # A true match's largest; a false one's least and largest.

    config.train.learning_rate = 4e-3
    return config


def sized(config: ConfigDict, size: str, min_steps: int) -> ConfigDict:
    """Adds the `:cpu` and `:gpu` sizes. The network stays, since the presets are tuned to it."""
    sizes.add_sizes(config, size, batch_size=(4, 16), epochs=(1, 20), min_steps=(min_steps, 10_000))
    sizes.on_gpu(config, {"train.checkpoint_seconds": 300.0})
    return config


def paper(dataset: str, variant: str) -> ConfigDict:
    """Žbontar and LeCun's "fast" or "accurate" network; by default, as Fan et al. run it."""
    if variant not in ("", "fast", "accurate"):
        raise ValueError("the variants are fast and accurate")
    accurate, is_kitti = variant == "accurate", dataset != "middlebury"
    config = recipe(f"{dataset}_{variant or 'fast'}")
    data, model, train, stereo = config.data, config.model, config.train, config.stereo
    data.name, data.flip_rows, config.loss.kind = dataset, False, "patches"
    model.width, model.dilations = 112 if accurate else 64, (1,) * (4 if is_kitti else 5)
    model.census_radius = 0
    model.dense_layers = accurate * (4 if is_kitti else 3)
    if not variant:  # The fast network, with the aggregation of the accurate one on KITTI 2012.
        stereo.arm_length, stereo.arm_threshold, stereo.aggregations_before = 5, 0.13, 2

    train.batch_size, train.epochs = 64, 14.0  # Passes over the labelled pixels.
    train.optimiser, train.learning_rate = "sgd", 0.003 if accurate else 0.002
    train.schedule, train.tenfold_drops, train.warm_up = "steps", (11 / 14,), 0.0
    train.weight_decay, train.max_gradient_norm, train.checkpoint_seconds = 0.0, 0.0, 600.0
    if is_kitti:
        data.bottom_rows, stereo.disparities = 350, 228
        data.both_views = _distortion(7.0, 1.0, 0.9, 0.1, 0.7, 1.3)
        data.right_view = _distortion(brightness=0.3)
    else:
        config.loss.offsets = (0.5, 1.5, 18.0 if accurate else 6.0)
        data.both_views = _distortion(28.0, 0.8, 0.8, 0.1, 1.3, 1.1)
        data.right_view = _distortion(3.0, 1.0, 0.9, 0.3, 0.7, 1.1, vertical_shift=1.0)
    return config


def _distortion(
    rotation: float = 0.0,
    scale: float = 1.0,
    horizontal_scale: float = 1.0,
    shear: float = 0.0,
    brightness: float = 0.0,
    contrast: float = 1.0,
    vertical_shift: float = 0.0,
) -> ConfigDict:
    return ConfigDict(locals())
