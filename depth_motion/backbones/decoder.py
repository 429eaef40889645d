"""The light decoder that the default recipes put on an encoder, and its head for depth."""

from collections.abc import Sequence
from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from depth_motion.backbones import layers
from depth_motion.ops.conv import Maps, depth_to_space, space_to_depth
from depth_motion.ops.resize import average_pool, resize

Conv = partial(layers.Conv, kernel_init=layers.HE)
Output = partial(layers.Conv, kernel_init=nn.initializers.zeros)

_LOG_RANGE = 3.0  # Depth stays within a factor of e^3 of TYPICAL_DEPTH.
TYPICAL_DEPTH = 10.0
_FIRST_SHIFT = 0.01  # Puts what a prior holds infinitely far at 100 times the typical depth.
_LOG_SHIFT_RANGE = 6.0
OUTPUT_STRIDES = (1, 2, 4)


def decode(
    images: Float[Array, "n h w 3"],
    maps: Sequence[Maps],
    width: int,
    fine_width: int,
    dtype: DTypeLike,
) -> Maps:
    """Inside a compact module: features at a quarter of the image's size."""
    *skips, x = (level.astype(dtype) for level in maps)
    x = nn.relu(Conv(width, 1)(x))
    x += nn.relu(Conv(width)(x))
    x = depth_to_space(Conv(4 * fine_width, 1)(x), 2)
    # The pixels themselves join the finest level, to put edges where the image has them.
    pixels = space_to_depth((2 * images - 1).astype(dtype), 4)
    skips[:1] = [jnp.concatenate([pixels, *skips[:1]], -1)]
    for skip in reversed(skips):
        x = resize(x, (skip.shape[1], skip.shape[2])) + Conv(fine_width, 1)(skip)
        x = nn.relu(Conv(fine_width)(nn.relu(x)))
    return x


class DepthHead(nn.Module):
    """Returns inverse depth, and the features at a quarter of the image's size that gave it."""

    width: int = 96
    fine_width: int = 32
    output_stride: int = 4
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, images: Float[Array, "n h w 3"], maps: Sequence[Maps]
    ) -> tuple[Float[Array, "n low_h low_w"], Maps]:
        x = decode(images, maps, self.width, self.fine_width, self.dtype)
        block = 4 // self.output_stride
        logit = Output(block**2, size=1 if block == 1 else 3)(x.astype(jnp.float32))
        logit = depth_to_space(logit, block)[..., 0] / 4
        return jnp.exp(_LOG_RANGE * jnp.tanh(logit / _LOG_RANGE)) / TYPICAL_DEPTH, x


class ShiftedPrior(nn.Module):
    """Adds to each image's inverse depth the shift that an affine-invariant prior leaves open."""

    output_stride: int = 4

    @nn.compact
    def __call__(
        self, prior: Float[Array, "n h w"], features: Maps
    ) -> Float[Array, "n low_h low_w"]:
        logit = Output(1, size=1)(features.astype(jnp.float32).mean((1, 2), keepdims=True))[..., 0]
        shift = _FIRST_SHIFT * jnp.exp(_LOG_SHIFT_RANGE * jnp.tanh(logit / _LOG_SHIFT_RANGE))
        return (average_pool(prior, self.output_stride) + shift) / (1 + shift)
