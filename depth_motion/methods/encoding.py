"""How the default recipes use the shared encoders: pretrained, and frozen or fine-tuned."""

from typing import Any

import jax.numpy as jnp
from ml_collections import ConfigDict

from depth_motion.backbones.encoders import Encoder, import_encoder
from depth_motion.backbones.layers import compute_dtype
from depth_motion.methods.contract import Batch, Params, to_float
from depth_motion.ops.conv import Maps


def encoder(model: ConfigDict, name: str | None = None) -> Encoder:
    """The encoder of `config.model`. Its parameters must be the group "encoder"."""
    own, dtype = model.encoder, compute_dtype(model.dtype)
    return Encoder(own.kind, own.width, own.layers, own.pixels_per_token, dtype, name=name)


def maps(model: ConfigDict, batch: Batch) -> list[Maps]:
    """Inside a compact module: the encoder's output, unless the batch holds it already."""
    return batch.get("maps") or encoder(model, name="encoder")(to_float(batch["image"]))


def hooks(model: ConfigDict, key: str) -> dict[str, Any]:
    """A Method's fields for loading the encoder and, if frozen, adding `batch[key]`'s "maps"."""
    own = model.encoder

    def load_pretrained(params: Params) -> Params:
        if not own.weights:
            return params
        return params | {"encoder": import_encoder(own.kind, own.weights, params["encoder"])}

    def encode(params: Params, batch: Batch) -> Batch:
        *leading, height, width, _ = batch[key].shape
        images = to_float(batch[key].reshape(-1, height, width, 3))
        flat: Any = encoder(model).apply({"params": params["encoder"]}, images)
        # Half the memory for each batch that is kept for reuse.
        levels = [x.reshape(*leading, *x.shape[1:]).astype(jnp.bfloat16) for x in flat]
        return batch | {"maps": levels}

    frozen = {"frozen": ("encoder",), "encode": encode} if own.frozen else {}
    return {"load_pretrained": load_pretrained, **frozen}
