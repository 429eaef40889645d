"""The default: the shared depth head on a shared encoder."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Key, Scalar
from ml_collections import ConfigDict

from depth_motion.backbones import decoder
from depth_motion.backbones.layers import compute_dtype
from depth_motion.data.prepared import Frames
from depth_motion.errors import UserError, one_of
from depth_motion.methods import encoding
from depth_motion.methods.contract import Batch, Loss, Method, Params, batch_of_one, to_float
from depth_motion.methods.supervised_depth import common


class Network(nn.Module):
    """Returns depth at a half or a quarter of the image's size."""

    model: ConfigDict

    @nn.compact
    def __call__(self, batch: Batch) -> Float[Array, "n low_h low_w"]:
        model, image = self.model, to_float(batch["image"])
        maps = encoding.maps(model, batch)
        dtype, stride = compute_dtype(model.dtype), model.output_stride
        head = decoder.DepthHead(model.width, model.fine_width, stride, dtype, name="head")
        typical = jnp.exp(self.param("log_typical_depth", nn.initializers.zeros, ()))
        return typical / (decoder.TYPICAL_DEPTH * head(image, maps)[0])


def build(config: ConfigDict) -> Method:
    data, network, fields = config.data, Network(config.model), common.shared_fields(config)
    if any(side % 4 for side in (data.height, data.width, *data.crop)):
        raise UserError("config.data.height, width and crop must be multiples of 4.")
    one_of(decoder.OUTPUT_STRIDES, config.model.output_stride, "model.output_stride")

    def init(key: Key[Array, ""], num_videos: int) -> Params:
        return network.init(key, batch_of_one(fields["blank_example"]))["params"]

    def predict(params: Params, batch: Batch) -> Batch:
        return {"depth": network.bind({"params": params})(batch)}

    def loss(params: Params, batch: Batch, keys: Key[Array, " n"], progress: Scalar) -> Loss:
        return common.loss(config, batch, predict(params, batch)["depth"])

    return Method(
        init=init,
        adapt=_start_at_mean_depth,
        loss=loss,
        predict=predict,
        **fields,
        **encoding.hooks(config.model, "image"),
    )


def _start_at_mean_depth(params: Params, frames: Frames) -> Params:
    return params | {"log_typical_depth": jnp.log(common.mean_depth(frames))}
