"""Jia, Li, Li, Cui and Wang's fusion network, and its baseline FCRN, as published."""

from functools import partial

import jax.numpy as jnp
from jaxtyping import Array, Key, Scalar
from ml_collections import ConfigDict

from depth_motion.backbones import pretrained, resnet
from depth_motion.backbones.layers import compute_dtype
from depth_motion.data.prepared import Frames
from depth_motion.errors import UserError, one_of
from depth_motion.methods import batch_norm
from depth_motion.methods.contract import STATISTICS, Batch, Loss, Method, Params, to_float
from depth_motion.methods.supervised_depth import common, up_projection
from depth_motion.methods.supervised_depth.fusion import FusionNet
from depth_motion.methods.supervised_depth.up_projection import FOLDED

_CHOICES = {
    "resnet": tuple(resnet.ARCHITECTURES),
    "adjust_levels": (0, 1, 2, 3),
    "block": up_projection.BLOCKS,
    "upsampler": up_projection.UPSAMPLERS,
    "fused_stages": (0, 1, 2, 3),
}


def build(config: ConfigDict) -> Method:
    model, dtype = config.model, compute_dtype(config.model.dtype)
    _check(model)
    network = FusionNet(
        encoder_width=model.encoder.width,
        width=model.width,
        dtype=dtype,
        **{key: model[key] for key in _CHOICES},
    )
    fixed_norm, small = batch_norm.layer(dtype), jnp.zeros((1, 32, 32, 3))

    def init(key: Key[Array, ""], num_videos: int) -> Params:
        return batch_norm.pack(network.init(key, small, fixed_norm, mutable=["params", STATISTICS]))

    def loss(params: Params, batch: Batch, keys: Key[Array, " n"], progress: Scalar) -> Loss:
        norm = batch_norm.layer(dtype, training=True)
        output, statistics = batch_norm.train(network, params, to_float(batch["image"]), norm)
        return common.loss(config, batch, output)._replace(statistics=statistics)

    def precompute(params: Params) -> Params:
        _, folded = network.apply(batch_norm.unpack(params), small, fixed_norm, mutable=FOLDED)
        return params | dict(folded)

    def predict(params: Params, batch: Batch) -> Batch:
        variables = batch_norm.unpack(params) | {FOLDED: params.get(FOLDED, {})}
        depth = network.bind(variables)(to_float(batch["image"]), fixed_norm)
        return {"depth": jnp.maximum(depth, common.NEAREST)}

    return Method(
        init=init,
        load_pretrained=partial(_load_pretrained, model.encoder.weights),
        adapt=_start_at_mean_depth,
        loss=loss,
        precompute=precompute,
        predict=predict,
        **common.shared_fields(config),
    )


def _load_pretrained(source: str, params: Params) -> Params:
    if not source:
        return params
    own, measured = pretrained.import_batch_norm_resnet(source, params["encoder"])
    return params | {"encoder": own, STATISTICS: params[STATISTICS] | {"encoder": measured}}


def _start_at_mean_depth(params: Params, frames: Frames) -> Params:
    bias = jnp.array([common.mean_depth(frames)])
    return params | {"output": params["output"] | {"bias": bias}}


def _check(model: ConfigDict) -> None:
    for key, choices in _CHOICES.items():
        one_of(choices, model[key], f"model.{key}")
    if (model.block, model.upsampler) == ("dilated", "unpool"):
        raise UserError("After unpooling, most outputs of a dilated block would see only zeros.")
    if not model.width or model.width % (64 if model.block == "inception" else 16):
        raise UserError("config.model.width must be a multiple of 16, or for inception of 64.")
