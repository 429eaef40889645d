"""Li, Gordon, Zhao, Casser and Angelova 2020, as published."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Key, Scalar, ScalarLike
from ml_collections import ConfigDict

from depth_motion.backbones import pretrained
from depth_motion.backbones.layers import compute_dtype
from depth_motion.geometry import rigid
from depth_motion.methods.contract import Batch, Loss, Method, Params, batch_of_one, to_float
from depth_motion.methods.depth_and_motion import common
from depth_motion.methods.depth_and_motion.common import opposite, twice, unpair
from depth_motion.methods.depth_and_motion.examples import Clips, blank_clip
from depth_motion.methods.depth_and_motion.intrinsics import Intrinsics
from depth_motion.methods.depth_and_motion.paper import assisted_start, loss, motion_network
from depth_motion.methods.depth_and_motion.paper.depth_network import PaperDepthNet
from depth_motion.ops.resize import max_pool


class Networks(nn.Module):
    """The depth network, the motion network and the intrinsics."""

    config: ConfigDict

    def setup(self) -> None:
        model, data = self.config.model, self.config.data
        dtype = compute_dtype(model.dtype)
        widths = [model.encoder.width << stage for stage in range(4)]
        self.depth = PaperDepthNet(widths, model.reflect_padding, dtype)
        self.motion = motion_network.PaperMotionNet(model.motion_width, dtype)
        self.intrinsics = Intrinsics(model.intrinsics, (data.height, data.width))

    def __call__(
        self,
        batch: Batch,
        noise: ScalarLike = 0.0,
        keys: Key[Array, " n"] | None = None,
        num_videos: int = 0,
        assistance: ScalarLike = 0.0,
    ) -> loss.Outputs:
        model = self.config.model
        image = to_float(unpair(batch["pair"]))
        depth = self.depth(image, noise, keys)
        frame = (image - assistance / 2) * (1 + 3 * assistance)
        frame = jnp.concatenate([frame, depth[..., None]], -1) if model.depth_input else frame
        motion = self.motion(jnp.concatenate([frame, opposite(frame)], -1), assistance)
        residual = motion.residual * model.object_motion
        if model.auto_mask:
            residual = motion_network.keep_above_average(residual)
        if "mask" in batch:
            residual *= _dilate(unpair(batch["mask"]), model.mask_dilation)
        video, flipped = (twice(batch[k]) if k in batch else None for k in ("video", "flipped"))
        guess = twice(batch["intrinsics"])
        intrinsics = self.intrinsics(guess, motion.bottleneck, video, flipped, num_videos)
        intrinsics = (intrinsics + opposite(intrinsics)) / 2
        return loss.Outputs(image, depth, motion.angles, motion.translation, residual, intrinsics)


def build(config: ConfigDict) -> Method:
    spec = common.clip_spec(config, ["mask"] if config.model.use_masks else [], outer_frames=False)
    networks, blank = Networks(config), blank_clip(spec)

    def init(key: Key[Array, ""], num_videos: int) -> Params:
        batch = batch_of_one(blank)
        params = networks.init(key, batch, num_videos=num_videos)["params"]
        return params | assisted_start.state(0)

    return Method(
        fields=spec.fields,
        examples=partial(Clips, spec=spec),
        blank_example=blank,
        init=init,
        loss=partial(_loss, networks),
        terms=loss.TERMS,
        predict=partial(_predict, networks),
        draw=common.draw,
        load_pretrained=partial(_load_pretrained, config.model.encoder.weights),
        adapt=lambda params, frames: params | assisted_start.state(config.train.assisted_steps),
        constrain=_keep_scales_positive,
        per_video=("intrinsics",) * (config.model.intrinsics == "per_video"),
        may_change=common.MAY_CHANGE,
        floors=loss.FLOORS,
    )


def _loss(
    networks: Networks, params: Params, batch: Batch, keys: Key[Array, " n"], progress: Scalar
) -> Loss:
    settings = networks.config.loss
    noise = settings.norm_noise * _ramp(progress, 0, settings.norm_noise_ramp) ** 2
    keys = unpair(jax.vmap(jax.random.split)(keys))
    outputs = networks.bind({"params": params})(
        batch, noise, keys, 0, assisted_start.weight(params)
    )
    burn_in = _ramp(progress, settings.motion_burn_in / 2, settings.motion_burn_in)
    outputs = outputs._replace(residual=outputs.residual * burn_in)
    if settings.normalise_scale:
        outputs = loss.normalise_scale(outputs)
    wrap_around = not settings.weights.motion_sparsity
    terms = loss.loss_terms(outputs, settings.levels, settings.sparsity, wrap_around)
    warp, warped, _ = loss.compare(outputs)
    return Loss(
        common.weighted(terms, settings.weights),
        common.diagnostics(outputs.depth, warp, outputs.intrinsics)
        | loss.signs_of_learning(outputs, warp, warped),
        common.snapshot(outputs.image, outputs.depth, outputs.translation, outputs.residual, warp),
        assisted_start.advance(params),
        outputs.forward_pass(),
    )


def _predict(networks: Networks, params: Params, batch: Batch) -> Batch:
    networks = networks.bind({"params": params})
    if "next_image" not in batch:
        return {"depth": networks.depth(to_float(batch["image"]))}
    pair = jnp.stack([batch["image"], batch["next_image"]], 1)
    outputs = networks({"pair": pair, **batch}, assistance=assisted_start.weight(params))
    outputs = jax.tree.map(lambda x: x[: len(pair)], outputs)
    rotation = rigid.rotation_from_angles(outputs.angles)
    return {
        "depth": outputs.depth,
        "next_from_current": rigid.transform_matrix(rotation, outputs.translation),
        "object_motion": outputs.residual,
        "intrinsics": outputs.intrinsics,
    }


def _load_pretrained(source: str, params: Params) -> Params:
    if not source:
        return params
    encoder = pretrained.import_resnet(source, params["depth"]["encoder"], fold_statistics=False)
    return {**params, "depth": {**params["depth"], "encoder": encoder}}


def _keep_scales_positive(params: Params) -> Params:
    names = ("rotation_scale", "translation_scale")
    scales = {name: jnp.maximum(params["motion"][name], motion_network.MIN_SCALE) for name in names}
    return {**params, "motion": params["motion"] | scales}


def _ramp(progress: Scalar, start: float, end: float) -> Scalar:
    return jnp.clip((progress - start) / (end - start), 0, 1) if end else jnp.ones(())


def _dilate(mask: Bool[Array, "n h w"], radius: int) -> Float[Array, "n h w 1"]:
    return max_pool(mask[..., None].astype(jnp.float32), radius, stride=1)
