"""The default: the shared depth head on a shared encoder."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from depth_motion.errors import UserError
from depth_motion.methods import encoding
from depth_motion.methods.contract import Batch, Method, compute_dtype, to_float
from depth_motion.methods.supervised_depth import common
from depth_motion.models import heads


class Network(nn.Module):
    """Returns depth at a half or a quarter of the image's size."""

    model: ConfigDict

    @nn.compact
    def __call__(self, batch: Batch) -> Float[Array, "n low_h low_w"]:
        model, image = self.model, to_float(batch["image"])
        maps = batch.get("maps") or encoding.encoder(model, name="encoder")(image)
        dtype = compute_dtype(model.dtype)
        head = heads.DepthHead(
            model.width, model.fine_width, model.output_stride, dtype, name="head"
        )
        typical = jnp.exp(self.param("log_typical_depth", nn.initializers.zeros, ()))
        return typical / (heads.TYPICAL_DEPTH * head(image, maps)[0])


def build(config: ConfigDict) -> Method:
    """Binds the config."""
    data, network, fields = config.data, Network(config.model), common.shared_fields(config)
    if any(side % 4 for side in (data.height, data.width, *data.crop)):
        raise UserError("config.data.height, width and crop must be multiples of 4.")
    if config.model.output_stride not in (1, 2, 4):
        raise UserError("config.model.output_stride must be 1, 2 or 4.")
    blank = {"image": fields["blank_example"]["image"][None]}
    return Method(
        init=lambda key, _: network.init(key, blank)["params"],
        adapt=lambda params, frames: (
            params | {"log_typical_depth": jnp.log(common.mean_depth(frames))}
        ),
        loss=lambda params, batch, *_: common.loss(
            config, batch, network.bind({"params": params})(batch)
        ),
        predict=lambda params, batch: {"depth": network.bind({"params": params})(batch)},
        **fields,
        **encoding.hooks(config.model, "image"),
    )
