"""The default recipe: light heads on a pretrained encoder. docs/method.md explains it."""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Key, Scalar
from ml_collections import ConfigDict

from depth_motion.backbones.decoder import OUTPUT_STRIDES
from depth_motion.compatibility import When
from depth_motion.errors import UserError, choose, one_of
from depth_motion.geometry import alignment, cameras, rigid
from depth_motion.geometry.two_view import Measurement
from depth_motion.methods import encoding
from depth_motion.methods.contract import Batch, Loss, Method, Params, batch_of_one, to_float
from depth_motion.methods.depth_and_motion import common
from depth_motion.methods.depth_and_motion.examples import Clips, blank_clip
from depth_motion.methods.depth_and_motion.recipe.forward import forward, measured_pose
from depth_motion.methods.depth_and_motion.recipe.heads import moving_gate, velocity
from depth_motion.methods.depth_and_motion.recipe.loss import TERMS, batch_loss
from depth_motion.methods.depth_and_motion.recipe.networks import Networks, grey
from depth_motion.ops.guided import guided_upsample
from depth_motion.ops.resize import average_pool

_FIELDS_FOR_METRES = {"none": [], "stereo": ["baseline"], "speed": ["travel"], "camera_height": []}
_FREE = ("model.guided_upsampling", "data.flow_ramp")


def build(config: ConfigDict) -> Method:
    _check(config)
    extra_fields = choose(_FIELDS_FOR_METRES, config.metres.source, "metres.source")
    spec = common.clip_spec(config, extra_fields, outer_frames=True)
    networks, blank = Networks(config), blank_clip(spec)

    def init(key: Key[Array, ""], num_videos: int) -> Params:
        return nn.init(_run_each, networks)(key, batch_of_one(blank), num_videos)["params"]

    def loss(params: Params, batch: Batch, keys: Key[Array, " n"], progress: Scalar) -> Loss:
        return batch_loss(networks.bind({"params": params}), batch, progress)

    return Method(
        fields=spec.fields,
        examples=partial(Clips, spec=spec),
        blank_example=blank,
        init=init,
        loss=loss,
        terms=TERMS,
        predict=partial(_predict, networks),
        draw=common.draw,
        takes_flow=True,
        units="relative" if config.metres.source == "none" else "metres",
        per_video=("intrinsics",) * (config.model.intrinsics == "per_video"),
        may_change=common.MAY_CHANGE | dict.fromkeys(_FREE, When.ALWAYS),
        floors=common.FLOORS,
        **encoding.hooks(config.model, "pair"),
    )


def _run_each(networks: Networks, batch: Batch, num_videos: int) -> None:
    """Creates every parameter, without the seconds that tracing the loss takes."""
    clip = forward(networks, batch, num_videos)
    if networks.config.model.object_motion:
        image, pose = grey(clip.views(2).image), (clip.rotations[0], clip.translations[0])
        camera, direction = clip.camera(2), clip.directions[0]
        networks.object_motion(clip.prediction, image, image, pose, camera, direction)


def _predict(networks: Networks, params: Params, batch: Batch) -> Batch:
    config, networks = networks.config, networks.bind({"params": params})
    image = to_float(batch["image"])
    prediction = networks.predict_depth(image)
    unit = jnp.ones(len(image)) if config.metres.source == "none" else prediction.unit
    inverse_depth = prediction.inverse_depth
    if config.model.get("guided_upsampling"):
        inverse_depth = guided_upsample(inverse_depth, image)
    result = {"depth": unit[:, None, None] / inverse_depth}
    if "next_image" not in batch:
        return result

    current, following = (average_pool(grey(x), 2) for x in (image, to_float(batch["next_image"])))
    size = (current.shape[1], current.shape[2])
    pose, bottleneck = networks.camera_motion(current, following)
    intrinsics = networks.intrinsics(batch["intrinsics"], bottleneck, batch.get("video"))
    camera = cameras.resize_intrinsics(intrinsics, image.shape[1:3], size)
    if "flow" in batch:
        measured = Measurement._make(batch[key] for key in Measurement._fields)
        pose = measured_pose(measured, prediction, intrinsics, image.shape[1:3], pose)[0]
    else:
        depth = 1 / prediction.inverse_depth_at(size)
        pose = alignment.align(current, following, depth, camera, pose, (4, 2, 1), iterations=6)
    field = jnp.zeros((len(image), 1, 1, 3))
    if config.model.object_motion:
        forwards = jnp.ones(len(image))
        motion = networks.object_motion(prediction, current, following, pose, camera, forwards)
        field = velocity(motion, pose[1], forwards)
        field *= moving_gate(motion)[..., None]
    return result | {
        "next_from_current": rigid.transform_matrix(pose[0], pose[1] * unit[:, None]),
        "object_motion": field * unit[:, None, None, None],
        "intrinsics": intrinsics,
    }


def _check(config: ConfigDict) -> None:
    one_of(OUTPUT_STRIDES, config.model.output_stride, "model.output_stride")
    if not set(config.loss.scales) <= {1, 2, 4, 8}:
        raise UserError(f"config.loss.scales may hold 1, 2, 4 and 8, not {config.loss.scales}.")
    if config.metres.source == "camera_height" and not config.metres.camera_height:
        raise UserError("Set config.metres.camera_height: the camera's metres above the road.")
