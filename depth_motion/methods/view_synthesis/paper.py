"""Zhu, Zhao and Yang's twelve-layer network, and Deep3D, as published."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Key, Scalar
from ml_collections import ConfigDict

from depth_motion.backbones import pretrained
from depth_motion.backbones.layers import compute_dtype
from depth_motion.errors import UserError
from depth_motion.methods import batch_norm
from depth_motion.methods.contract import Batch, Loss, Method, Params, to_float
from depth_motion.methods.view_synthesis import common
from depth_motion.methods.view_synthesis.deep3d import Deep3D
from depth_motion.ops.conv import Maps
from depth_motion.ops.resize import Size
from depth_motion.rendering import dibr
from depth_motion.rendering.selection import Planes, expected_disparity

_VGG_STAGES = (2, 2, 3, 3, 3)


def build(config: ConfigDict) -> Method:
    model, planes = config.model, common.shifts(config.model)
    spec = common.still_spec(config.data, multiple=32)
    crop = spec.crop or spec.size
    _check(model, spec.size, crop)
    dtype = compute_dtype(model.dtype)
    channels = len(planes) + model.empty_channel
    network = Deep3D(channels, model.convolutions, model.every_layer, model.encoder.width, dtype)

    def init(key: Key[Array, ""], num_videos: int) -> Params:
        image = jnp.zeros((1, *crop, 3))
        return batch_norm.pack(network.init(key, image, batch_norm.layer(dtype), None))

    def loss(params: Params, batch: Batch, keys: Key[Array, " n"], progress: Scalar) -> Loss:
        image, norm = to_float(batch["image"]), batch_norm.layer(dtype, training=True)
        (logits, _), statistics = batch_norm.train(network, params, image, norm, keys)
        return common.loss(batch, _softmax(logits, planes), planes)._replace(statistics=statistics)

    return Method(
        init=init,
        loss=loss,
        predict=partial(_predict, network, planes, crop),
        load_pretrained=partial(_load_pretrained, model.encoder.weights),
        **common.shared_fields(spec),
    )


def _predict(
    network: Deep3D, planes: common.Shifts, crop: Size, params: Params, batch: Batch
) -> Batch:
    image = to_float(batch["image"])
    size, (height, width) = image.shape[1:3], crop
    corners, shifts = _corners(size, crop), jnp.asarray(planes)
    crops = jnp.concatenate([image[:, y : y + height, x : x + width] for y, x in corners])
    norm = batch_norm.layer(network.dtype)
    logits, branches = network.bind(batch_norm.unpack(params))(crops, norm, None)
    probabilities = _blend(jnp.split(_softmax(logits, planes), len(corners)), corners, size)
    disparity = expected_disparity(probabilities, shifts)
    own = [expected_disparity(_softmax(x[: len(image)], planes), shifts) for x in branches]
    in_left = jax.vmap(dibr.move_disparity, (0, None))(disparity, -1.0)
    return common.prediction(probabilities, planes, in_left) | {"branches": jnp.stack(own, 1)}


def _softmax(logits: Maps, planes: common.Shifts) -> Planes:
    """The empty channel takes its share and contributes black."""
    return nn.softmax(jnp.moveaxis(logits.astype(jnp.float32), -1, 1), axis=1)[:, : len(planes)]


def _load_pretrained(source: str, params: Params) -> Params:
    if not source:
        return params
    return params | {"encoder": pretrained.import_vgg(source, params["encoder"])}


def _check(model: ConfigDict, size: Size, crop: Size) -> None:
    counts = np.array(model.convolutions)
    if counts.shape != (5,) or counts.min() < 1 or (counts > _VGG_STAGES).any():
        raise UserError(f"config.model.convolutions needs five counts, from 1 up to {_VGG_STAGES}.")
    if (np.array(size) > 2 * np.array(crop)).any():
        raise UserError("config.data.crop must be at least half of the frame's height and width.")


def _corners(size: Size, crop: Size) -> list[tuple[int, int]]:
    """Of the central crop and the four in the corners, since the dense path fixes the size."""
    down, across = size[0] - crop[0], size[1] - crop[1]
    corners = [(down // 2, across // 2), (0, 0), (0, across), (down, 0), (down, across)]
    return list(dict.fromkeys(corners))


def _blend(crops: list[Planes], corners: list[tuple[int, int]], size: Size) -> Planes:
    """A weighted mean in which each crop fades towards its edges."""
    shape = crops[0].shape[2:]
    feather = np.outer(*(np.minimum(np.arange(n) + 1, n - np.arange(n)) for n in shape))
    pads = [((y, size[0] - shape[0] - y), (x, size[1] - shape[1] - x)) for y, x in corners]
    total = sum(np.pad(feather, pad) for pad in pads)
    first, *rest = (
        jnp.pad(x * feather, ((0, 0), (0, 0), *pad)) for x, pad in zip(crops, pads, strict=True)
    )
    return sum(rest, first) / total
