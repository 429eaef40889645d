"""Every setting of supervised depth, with its default."""

from typing import Any

from ml_collections import ConfigDict

from depth_motion import sizes
from depth_motion.configs import base


def _common() -> ConfigDict:
    config = base.common()
    data = config.data
    data.name, config.eval.protocol = "nyu", "nyu"
    data.truth = "lidar"  # KITTI's, to train on. Or annotated.
    data.truth_root = ""  # Depth files that are not under the root.
    data.depth_unit = ""  # Of a folder's files: metres, millimetres, or such as 1/256.
    data.relative = False  # Instead of a unit: each file has a scale of its own.
    data.plausible_metres = (0.2, 150.0)  # A folder's file is refused if its median is outside.
    data.held_out = ""  # A folder's test split, if it has no folder named test.
    data.height, data.width = 240, 320  # Frames are resized to these.
    data.follow_aspect = False  # Whether they take the images' shape, unless a flag sets them.
    data.crop = ()  # The height and width of a window to train on, if not all.
    data.crop_corner = ()  # Its top and left. By default it is random.
    data.flip = True
    data.zoom = 1.0  # Magnifies by up to this, and divides depth by as much.
    data.rotation = 0.0  # Degrees either way.
    data.colour_jitter = 0.0  # Of brightness, contrast and saturation.
    config.model = ConfigDict({"dtype": "auto"})
    config.loss = ConfigDict({"kind": "l1", "gradient_weight": 0.0})  # Or reverse_huber, log.
    return config


def recipe() -> ConfigDict:
    """A light head on a frozen encoder."""
    config = _common()
    config.method = "supervised_depth"
    config.data.echo, config.data.echo_pool, config.data.colour_jitter = 12, 400, 0.2
    model = config.model
    model.width, model.fine_width, model.output_stride = 128, 24, 4
    model.encoder = base.encoder()
    model.encoder.layers, model.encoder.pixels_per_token = (6, 9, 12), 14.0
    config.loss.kind, config.loss.gradient_weight = "log", 0.5
    config.train.learning_rate, config.train.weight_decay = 1e-3, 0.1
    return config


def sized(config: ConfigDict, size: str) -> ConfigDict:
    """Adds the `:cpu` and `:gpu` sizes to `recipe`."""
    sizes.add_sizes(config, size, batch_size=(4, 16), epochs=(1, 20), min_steps=(6_000, 3_000))
    finer = {
        "model.output_stride": 2,
        "model.fine_width": 64,
        "model.encoder.pixels_per_token": 10.0,
    }
    sizes.on_gpu(config, base.fine_tuning() | finer)
    return config


def paper(variant: str) -> ConfigDict:
    """Jia et al.'s final model. The variants are fcrn, high_rate, and small for a CPU."""
    if variant not in ("", "fcrn", "high_rate", "small"):
        raise ValueError("the variants are fcrn, high_rate and small")
    config = _common()
    config.method = "supervised_depth_paper"
    data, model, train = config.data, config.model, config.train
    data.crop, data.zoom, data.rotation, data.colour_jitter = (228, 304), 1.5, 5.0, 0.4
    data.crop_corner = (6, 8)

    model.resnet = 101  # Or 18, 50.
    model.encoder = ConfigDict({"weights": "timm/resnet101.tv_in1k", "width": 64})
    model.adjust_levels = 2  # 0 to 3.
    model.width = 1024  # Of the decoder's input.
    model.block = "standard"  # Or dilated, extra_skip, inception.
    model.upsampler = "subpixel"  # Or unpool, bilinear, transposed.
    model.fused_stages = 2  # 0 to 3.

    train.epochs, train.batch_size = 40.0, 8
    train.optimiser, train.learning_rate, train.schedule = "sgd", 0.01, "polynomial"
    train.warm_up, train.weight_decay, train.max_gradient_norm = 0.0, 1e-4, 0.0
    train.checkpoint_seconds = 600.0
    if variant == "fcrn":
        config.update_from_flattened_dict(FCRN)
        model.resnet, model.encoder.weights = 50, "timm/resnet50.tv_in1k"
    if variant == "high_rate":  # The rate that the paper states.
        train.learning_rate, train.warm_up, train.max_gradient_norm = 0.4, 0.05, 1.0
    if variant == "small":
        model.resnet, model.encoder.weights, model.width = 18, "timm/resnet18.tv_in1k", 128
        data.height, data.width, data.crop, data.crop_corner, data.zoom = 96, 128, (), (), 1.2
        train.optimiser, train.learning_rate, train.encoder_rate_factor = "adamw", 3e-3, 0.1
        train.warm_up, train.weight_decay, train.max_gradient_norm = 0.03, 0.05, 1.0
        train.checkpoint_seconds = 120.0
        sizes.steps_unless_epochs(config, 2_000)
    return config


FCRN = {
    "model.adjust_levels": 0,
    "model.fused_stages": 0,
    "model.upsampler": "unpool",
    "loss.kind": "reverse_huber",
}


def ablations() -> dict[str, dict[str, Any]]:
    """The paper's table: the final model, then one change at a time."""
    return {
        "final": {},
        "fcrn": FCRN,
        "no_fusion": {"model.adjust_levels": 0, "model.fused_stages": 0},
        "encoder_fusion_only": {"model.fused_stages": 0},
        "decoder_fusion_only": {"model.adjust_levels": 0},
        **{f"levels_{n}": {"model.adjust_levels": n} for n in (1, 3)},
        **{f"fused_{n}": {"model.fused_stages": n} for n in (1, 3)},
        **{name: {"model.block": name} for name in ("dilated", "extra_skip", "inception")},
        **{name: {"model.upsampler": name} for name in ("unpool", "bilinear", "transposed")},
    }
