"""Every setting with its default. The other configs are short overrides of these."""

from typing import Any

from ml_collections import ConfigDict

from depth_motion import sizes


def common() -> ConfigDict:
    """What the trainer, the evaluator and the data pipeline read, whatever the method."""
    config = ConfigDict()
    config.seed = 0
    config.revision = 1  # Of a recipe. A run that began under an earlier one keeps it.
    config.size = ""  # Of a default recipe: cpu, gpu, or auto to let the devices decide.
    config.num_devices = 0  # That a default recipe's batch is made for. With 0, all that there are.
    config.init_from = ""  # A workdir whose weights to start from.

    config.data = data = ConfigDict()
    data.name = "kitti_raw"  # docs/data.md lists the datasets.
    data.root = ""  # The dataset as shipped. By default, CACHE_DIR/downloads/manual/NAME.
    data.cache_dir = ""  # For prepared data. By default, $TFDS_DATA_DIR or ~/tensorflow_datasets.
    data.splits_dir = ""  # Published split lists. By default they are downloaded when needed.
    data.kitti_split = "auto"  # Or eigen_zhou, eigen, all. docs/data.md explains them.
    data.resolution = "quarter"  # At which Middlebury is scored. Or half, full.
    data.validation = 0.0  # The share of training scenes that are kept back as the split val.
    data.intrinsics = ""  # Of your own footage or pictures: a calibration file, or FX,FY,CX,CY.
    data.max_depth = 500.0  # A folder's true depth beyond so many metres is unknown. 0 is no limit.
    data.needs_parallax = False  # Whether footage from a camera that does not travel is left out.
    data.echo = 1  # Steps for each freshly encoded batch.
    data.echo_pool = 64  # Recent batches that the steps between draw from.

    config.train = train = ConfigDict()
    # The length is the first of these three that is set.
    train.minutes, train.num_steps, train.epochs = 0.0, 0, 0.0
    sizes.steps_unless_epochs(config, 20_000)
    train.min_steps = 0  # Lengthens a recipe's own epochs on a small dataset.
    train.batch_size = 2  # Examples in a step, over all devices and hosts.
    train.assisted_steps = 0  # Of the paper's motion network; docs/method.md explains them.
    train.accumulate = 1  # Parts in which each device works through its share, to save memory.
    train.optimiser = "adamw"  # Or sgd.
    train.learning_rate = 2e-3
    train.encoder_rate_factor = 1.0
    train.schedule = "cosine"  # Or constant, polynomial, steps.
    train.tenfold_drops = ()  # For steps: when the rate falls, as shares of the run.
    train.warm_up = 0.03  # As a share of the run.
    train.adam_b2 = 0.99
    train.momentum = 0.9
    train.weight_decay = 0.01
    train.max_gradient_norm = 1.0  # 0 is no limit.
    train.collapse_grace_steps = 300
    train.log_seconds = 10.0
    train.checkpoint_seconds = 60.0
    train.keep_checkpoints = 2  # The latest, beside the best. 0 keeps all.
    # Times in a run that the split val is scored. 0 is never; unset, as often as time allows.
    train.validations = None
    train.validation_images = 200  # At most, evenly spread over the split. 0 is all.
    train.profile_steps = 0  # Steps to trace for TensorBoard's profiler, after the first five.
    train.evaluate_at_end = False

    config.eval = ConfigDict()
    config.eval.protocol = "kitti_eigen"  # docs/evaluation.md lists the protocols.
    config.eval.split = "test"  # Or train, or val where there is one.
    config.eval.batch_size = 4
    return config


def encoder() -> ConfigDict:
    """The image encoder of the default recipes."""
    encoder = ConfigDict()
    encoder.kind = "dinov2"  # Or resnet18, small.
    encoder.weights = "facebook/dinov2-small"  # A hub name, a .safetensors file, or "" for none.
    encoder.frozen = True
    encoder.width = 0  # 0 is the published width.
    encoder.layers = (5, 9)  # DINOv2's blocks to read.
    encoder.pixels_per_token = 13.0  # DINOv2's density.
    return encoder


def _from_video() -> ConfigDict:
    """An example is a pair of frames, and both are trained on."""
    config = common()
    data = config.data
    data.needs_parallax = True
    data.truth_root = ""  # KITTI's annotated depth, if it is not under the root.
    data.held_out = ""  # KITTI's drives not to train on; "odometry" is that benchmark's test.
    data.masks_root = ""  # Masks in the images' tree, for the paper's ablation.
    data.poses = ""  # Of one clip, if they are known: a file with a line a frame, as KITTI's.
    data.scenes = 0  # Rendered streets to train on.
    data.height, data.width = 128, 416  # What the networks see. Multiples of 32.
    data.follow_aspect = False  # Whether they take the images' shape, unless a flag sets them.
    data.frame_gap = 1
    data.min_shift = 0.0  # Footage skips frames until things move by this share of the width.
    data.flip = True
    data.max_zoom = 1.0  # Random crops magnify by up to this.
    data.colour_jitter = 0.0
    config.eval.sequences = ""  # The drives, scenes or clips whose motion is scored, as in 5,13.
    return config


def recipe() -> ConfigDict:
    """The default recipe for depth and motion from video."""
    config = _from_video()
    config.method, config.revision = "depth_and_motion", 2
    config.train.learning_rate = 4e-3
    config.data.echo = 12
    config.data.flow_zoom = 1.5  # Flow is measured on frames so much larger than the network's.
    config.data.flow_ramp = 0  # Examples for each pair that is newly measured. 0 is no limit.

    config.model = model = ConfigDict()
    model.dtype = "auto"  # bfloat16 on an accelerator, float32 on a CPU; or either by name.
    model.intrinsics = "given"  # Or per_video, or learned from each pair.
    model.object_motion = True
    model.width = 32  # Of the heads.
    model.output_stride = 4  # Image pixels for each pixel of depth: 4, 2 or 1.
    model.guided_upsampling = True  # Puts the steps of predicted depth on the image's edges.
    model.encoder = encoder()

    config.metres = ConfigDict()
    config.metres.source = "none"  # Or stereo, speed, camera_height.
    config.metres.camera_height = 0.0

    config.loss = loss = ConfigDict()
    loss.scales = (2,)  # The photometric error is averaged over images shrunk by these.
    loss.driving = True  # Whether the camera looks along a road, level or at `camera_pitch`.
    loss.camera_pitch = 0.0  # Radians, downwards.
    loss.sparsity = "sqrt"  # Or l1.
    loss.evidence_margin = 0.008  # The photometric error that motion must save to be believed.
    loss.moving_weight = 4.0  # Of evidence for motion, against evidence for standing still.
    loss.motion_learns_from = 0.15  # As a share of the run.
    loss.motion_acts_from = 0.25
    loss.weights = ConfigDict()
    loss.weights.photometric = 1.0
    loss.weights.parallax = 1.0
    loss.weights.epipolar = 0.01
    loss.weights.pose = 1.0
    loss.weights.sky = 0.03
    loss.weights.on_ground = 0.4
    loss.weights.smoothness = 0.003
    loss.weights.depth_consistency = 0.0  # It earns its place only where pairs have no flow.
    loss.weights.below_ground = 0.05
    loss.weights.upright = 0.03
    loss.weights.motion_evidence = 0.1
    loss.weights.motion_sparsity = 0.02
    loss.weights.motion_smoothing = 0.003
    loss.weights.translation_cycle = 0.002
    loss.weights.scale = 0.03
    loss.weights.stereo = 0.5
    return config


def fine_tuning() -> dict[str, Any]:
    """The `:gpu` size trains the encoder too, so every batch is fresh."""
    return {
        "data.echo": 1,
        "model.encoder.frozen": False,
        "train.learning_rate": 1e-3,
        "train.encoder_rate_factor": 0.01,
        "train.checkpoint_seconds": 300.0,
    }


def sized(
    config: ConfigDict, size: str, gpu_image: tuple[int, int], min_steps: int = 20_000
) -> ConfigDict:
    """Adds the `:cpu` and `:gpu` sizes to `recipe`."""
    sizes.add_sizes(config, size, batch_size=(2, 8), epochs=(1, 20), min_steps=(min_steps, 3_000))
    larger = {
        "data.height": gpu_image[0],
        "data.width": gpu_image[1],
        "data.colour_jitter": 0.3,
        "data.flow_zoom": 1.0,
        "data.flow_ramp": 12,
        "loss.weights.depth_consistency": 0.03,
        "model.width": 64,
        "model.output_stride": 2,
        "model.encoder.layers": (5, 9, 12),
        "loss.scales": (1, 2, 4),
    }
    sizes.on_gpu(config, fine_tuning() | larger)
    return config


def paper() -> ConfigDict:
    """Li et al. 2020, with the settings of the released code."""
    config = _from_video()
    config.method = "depth_and_motion_paper"
    config.data.max_zoom = 1.15

    train = config.train
    sizes.steps_unless_epochs(config, 1_000_000)
    train.batch_size = 16
    train.learning_rate, train.schedule, train.warm_up = 2e-4, "constant", 0.0
    train.adam_b2, train.weight_decay, train.max_gradient_norm = 0.999, 0.0, 10.0
    train.collapse_grace_steps = 5_000
    train.assisted_steps = 20_000
    train.checkpoint_seconds = 600.0

    config.model = model = ConfigDict()
    model.dtype = "auto"
    model.intrinsics = "given"
    model.object_motion = True
    model.depth_input = True  # Whether the motion network sees depth.
    model.auto_mask = True
    model.use_masks = False  # Confines object motion to the dataset's masks.
    model.mask_dilation = 8
    model.reflect_padding = False
    model.motion_width = 16
    model.encoder = ConfigDict({"weights": "timm/resnet18.tv_in1k", "width": 64})

    config.loss = loss = ConfigDict()
    loss.levels = 1
    loss.sparsity = "sqrt"
    loss.normalise_scale = False
    loss.norm_noise = 0.5
    loss.norm_noise_ramp = 0.01  # As shares of the run: 10,000 and 20,000 of a million steps.
    loss.motion_burn_in = 0.02
    loss.weights = ConfigDict()  # As applied. The released code lists most of them halved.
    loss.weights.rgb = 2.0
    loss.weights.ssim = 3.0
    loss.weights.depth_consistency = 0.0
    loss.weights.depth_smoothing = 0.002
    loss.weights.rotation_cycle = 0.002
    loss.weights.translation_cycle = 0.1
    loss.weights.motion_smoothing = 2.0
    loss.weights.motion_sparsity = 0.4
    loss.weights.depth_variance = 0.0
    return config


def use_cityscapes(config: ConfigDict) -> ConfigDict:
    """Points a config at Cityscapes."""
    config.data.name = config.eval.protocol = "cityscapes"
    config.data.frame_gap = 2  # It is filmed at 17 frames a second; KITTI at 10.
    return config


def use_street(config: ConfigDict) -> ConfigDict:
    """Points a config at the rendered street, and scores it when training ends."""
    config.data.name = config.eval.protocol = "street"
    config.data.scenes = 64
    config.data.height, config.data.width, config.data.max_zoom = 64, 192, 1.0
    config.model.encoder.weights = ""
    config.train.evaluate_at_end = True
    return config
