"""The default: a light head on a shared encoder scores each plane in the left view."""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Key, Scalar
from ml_collections import ConfigDict

from depth_motion.backbones.decoder import decode
from depth_motion.backbones.layers import compute_dtype
from depth_motion.methods import encoding
from depth_motion.methods.contract import Batch, Loss, Method, Params, batch_of_one, to_float
from depth_motion.methods.view_synthesis import common
from depth_motion.ops.conv import Maps
from depth_motion.ops.resize import resize
from depth_motion.ops.shift import seen_from_right, shifter
from depth_motion.rendering.selection import Planes, expected_disparity


class PlaneHead(nn.Module):
    """Returns a logit for each plane of disparity, at a quarter of the image's size."""

    planes: int
    width: int = 32
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, images: Float[Array, "n h w 3"], maps: Sequence[Maps]
    ) -> Float[Array, "n planes low_h low_w"]:
        x = decode(images, maps, 3 * self.width, self.width, self.dtype)
        kernel = self.param("kernel", nn.initializers.zeros, (self.width, self.planes))
        bias = self.param("bias", nn.initializers.zeros, (self.planes, 1, 1))
        return jnp.einsum("nhwc,cp->nphw", x.astype(jnp.float32), kernel) + bias


class Network(nn.Module):
    """Returns logits that lie in the left view, at a quarter of its size."""

    model: ConfigDict

    @nn.compact
    def __call__(self, batch: Batch) -> Planes:
        image, count = to_float(batch["image"]), len(common.shifts(self.model))
        head = PlaneHead(count, self.model.width, compute_dtype(self.model.dtype), name="head")
        return head(image, encoding.maps(self.model, batch))


def build(config: ConfigDict) -> Method:
    spec, planes = common.still_spec(config.data, multiple=4), common.shifts(config.model)
    network, fields = Network(config.model), common.shared_fields(spec)

    def probabilities(logits: Planes) -> Planes:
        # Each logit moves with the pixel that it scores, so the network need not learn to shift
        # its features, and where surfaces collide the surer one wins.
        n, count, height, width = logits.shape
        wide = resize(logits.reshape(n, count * height, width), (count * height, 4 * width))
        wide = wide.reshape(n, count, height, -1).swapaxes(1, 2)
        first = shifter(wide, abs(int(planes[0])))(planes[0]) if planes[0] else wide
        return nn.softmax(seen_from_right(first, 0.0).swapaxes(1, 2), axis=1)

    def loss(params: Params, batch: Batch, keys: Key[Array, " n"], progress: Scalar) -> Loss:
        return common.loss(batch, probabilities(network.bind({"params": params})(batch)), planes)

    def predict(params: Params, batch: Batch) -> Batch:
        logits = network.bind({"params": params})(batch)
        disparity = expected_disparity(nn.softmax(logits, axis=1), jnp.asarray(planes))
        return common.prediction(probabilities(logits), planes, disparity)

    return Method(
        init=lambda key, _: network.init(key, batch_of_one(fields["blank_example"]))["params"],
        loss=loss,
        predict=predict,
        **fields,
        **encoding.hooks(config.model, "image"),
    )
