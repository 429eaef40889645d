"""The DINOv2 vision transformer (Oquab et al. 2024) as an image encoder."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from depth_motion.ops import products
from depth_motion.ops.conv import Maps, space_to_depth
from depth_motion.ops.resize import resize
from depth_motion.ops.stack import through_layers

PATCH = 14
_TRAINED_GRID = 37  # Patches along each side of the images that the position table was made for.
_HEAD_WIDTH = 64
Tokens = Float[Array, "n tokens width"]
Dense = partial(nn.Dense, dot_general=products.dot_general)


def attend(qkv: Float[Array, "n tokens 3 heads c"], dtype: DTypeLike) -> Tokens:
    """Softmax attention, from products of `dtype`. Dividing last saves a pass over the scores."""
    queries, keys, values = qkv.astype(dtype).transpose(2, 0, 3, 1, 4)
    scores = products.matmul(queries, keys.mT)
    scores /= qkv.shape[-1] ** 0.5
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
    mixed = products.matmul(weights.astype(dtype), values)
    mixed /= weights.sum(-1, keepdims=True)
    return mixed.swapaxes(1, 2).reshape(*qkv.shape[:2], -1)


class Block(nn.Module):
    """Self-attention and an MLP, each behind a layer norm and scaled per channel."""

    dtype: DTypeLike  # Of what the products multiply. All else is float32.

    @nn.compact
    def __call__(self, x: Tokens) -> Tokens:
        n, count, width = x.shape

        def dense(y: Array, features: int, name: str) -> Array:
            layer = Dense(features, dtype=self.dtype, name=name)
            return layer(y.reshape(n * count, -1)).reshape(n, count, features)

        def normalised(name: str) -> Tokens:
            return nn.LayerNorm(epsilon=1e-6, dtype=x.dtype, name=name)(x)

        def gain(name: str) -> Array:
            return self.param(name, nn.initializers.constant(0.1), (width,)).astype(x.dtype)

        heads = dense(normalised("norm1"), 3 * width, "qkv").reshape(n, count, 3, -1, _HEAD_WIDTH)
        x += gain("gain1") * dense(attend(heads, self.dtype), width, "projection")
        hidden = nn.gelu(dense(normalised("norm2"), 4 * width, "fc1"), approximate=False)
        return x + gain("gain2") * dense(hidden, width, "fc2")


class DinoV2(nn.Module):
    """Returns one map, a pixel for each 14x14 patch, that joins the outputs of `layers`."""

    layers: Sequence[int] = (8, 12)  # Counted from 1. Blocks after the last are not built.
    width: int = 384
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: Maps) -> list[Maps]:
        patches = space_to_depth(images, PATCH)
        n, rows, columns, _ = patches.shape
        x = Dense(self.width, dtype=self.dtype, name="embedding")(patches)

        small = nn.initializers.normal(0.02)
        table = self.param("positions", small, (1, _TRAINED_GRID, _TRAINED_GRID, self.width))
        x += resize(table, (rows, columns), "cubic").astype(x.dtype)
        class_token = self.param("class_token", small, (self.width,)).astype(x.dtype)
        class_tokens = jnp.broadcast_to(class_token, (n, 1, self.width))
        x = jnp.concatenate([class_tokens, x.reshape(n, -1, self.width)], 1)

        block, depth = Block(self.dtype, parent=None), max(self.layers)
        if self.is_initializing():
            keys = jax.random.split(self.make_rng("params"), depth)
            self.put_variable(
                "params", "blocks", jax.vmap(block.init, (0, None))(keys, x)["params"]
            )

        def run(params: Any, x: Tokens) -> Tokens:
            return block.bind({"params": params})(x)

        chosen = through_layers(run, self.get_variable("params", "blocks"), x, self.layers)
        final_norm = nn.LayerNorm(epsilon=1e-6, name="norm")
        joined = jnp.concatenate([final_norm(tokens[:, 1:]) for tokens in chosen], -1)
        return [joined.reshape(n, rows, columns, -1).astype(self.dtype)]
