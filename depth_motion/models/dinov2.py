"""The DINOv2 vision transformer (Oquab et al. 2024) as an image encoder."""

from collections.abc import Sequence
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from depth_motion.ops.conv import Maps, space_to_depth
from depth_motion.ops.resize import resize

PATCH = 14
_TRAINED_GRID = 37  # Patches along each side of the images that the position table was made for.
_HEAD_WIDTH = 64
Tokens = Float[Array, "n tokens width"]


def attend(qkv: Float[Array, "n tokens 3 heads c"], dtype: DTypeLike) -> Tokens:
    """Softmax attention, from products of `dtype`. Dividing last saves a pass over the scores."""
    queries, keys, values = qkv.astype(dtype).transpose(2, 0, 3, 1, 4)
    scores = jnp.einsum("nhic,nhjc->nhij", queries, keys, preferred_element_type=jnp.float32)
    scores /= qkv.shape[-1] ** 0.5
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
    mixed = jnp.matmul(weights.astype(dtype), values, preferred_element_type=qkv.dtype)
    mixed /= weights.sum(-1, keepdims=True).astype(qkv.dtype)
    return mixed.swapaxes(1, 2).reshape(*qkv.shape[:2], -1)


class Block(nn.Module):
    """Self-attention and an MLP, each behind a layer norm and scaled per channel."""

    dtype: DTypeLike  # Of what the products multiply. All else has the tokens' dtype.

    @nn.compact
    def __call__(self, x: Tokens) -> tuple[Tokens, Tokens]:
        n, count, width = x.shape
        product = partial(jax.lax.dot_general, preferred_element_type=x.dtype)

        def dense(y: Array, features: int, name: str) -> Array:
            layer = nn.Dense(features, dtype=self.dtype, dot_general=product, name=name)
            return layer(y.reshape(n * count, -1)).reshape(n, count, features)

        def normalised(name: str) -> Tokens:
            return nn.LayerNorm(epsilon=1e-6, dtype=x.dtype, name=name)(x)

        def gain(name: str) -> Array:
            return self.param(name, nn.initializers.constant(0.1), (width,)).astype(x.dtype)

        heads = dense(normalised("norm1"), 3 * width, "qkv").reshape(n, count, 3, -1, _HEAD_WIDTH)
        x += gain("gain1") * dense(attend(heads, self.dtype), width, "projection")
        hidden = nn.gelu(dense(normalised("norm2"), 4 * width, "fc1"), approximate=False)
        x += gain("gain2") * dense(hidden, width, "fc2")
        return x, x


class DinoV2(nn.Module):
    """Returns one map, a pixel for each 14x14 patch, that joins the outputs of `layers`."""

    layers: Sequence[int] = (8, 12)  # Counted from 1. Blocks after the last are not built.
    width: int = 384
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: Maps) -> list[Maps]:
        on_cpu = jax.default_backend() == "cpu"
        # XLA uses a CPU's bfloat16 instructions only for products whose result is float32.
        patches = space_to_depth(images.astype(jnp.float32 if on_cpu else self.dtype), PATCH)
        n, rows, columns, _ = patches.shape
        x = nn.Dense(self.width, dtype=patches.dtype, name="embedding")(patches)

        small = nn.initializers.normal(0.02)
        table = self.param("positions", small, (1, _TRAINED_GRID, _TRAINED_GRID, self.width))
        x += resize(table, (rows, columns), "cubic").astype(x.dtype)
        class_token = self.param("class_token", small, (self.width,)).astype(x.dtype)
        class_tokens = jnp.broadcast_to(class_token, (n, 1, self.width))
        x = jnp.concatenate([class_tokens, x.reshape(n, -1, self.width)], 1)

        # A CPU compiles one block instead of twelve; a GPU wants them unrolled into one graph.
        stack = nn.scan(
            Block,
            variable_axes={"params": 0},
            split_rngs={"params": True},
            length=max(self.layers),
            unroll=1 if on_cpu else max(self.layers),
        )
        _, outputs = stack(self.dtype, name="blocks")(x)
        final_norm = nn.LayerNorm(epsilon=1e-6, dtype=x.dtype, name="norm")
        chosen = [final_norm(outputs[layer - 1, :, 1:]) for layer in self.layers]
        return [jnp.concatenate(chosen, -1).reshape(n, rows, columns, -1).astype(self.dtype)]
