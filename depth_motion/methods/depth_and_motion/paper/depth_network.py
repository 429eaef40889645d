"""The depth network of Li et al. 2020: a ResNet-18 U-Net with randomised layer norm."""

import zlib
from collections.abc import Sequence
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Key, ScalarLike

from depth_motion.backbones.layers import Conv
from depth_motion.backbones.resnet import ResNet
from depth_motion.ops.conv import Maps


class RandomizedLayerNorm(nn.Module):
    """Normalises each sample and channel, with noise on the statistics (Gordon et al. 2019)."""

    # Standard normal draws truncated at 2, times `deviation`, disturb the mean and the variance.
    deviation: ScalarLike = 0.0
    sample_keys: Key[Array, " n"] | None = None  # One each, so no draw depends on the batch.

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        exact = x.astype(jnp.float32)
        mean = exact.mean((1, 2), keepdims=True)
        variance = jnp.square(exact - mean).mean((1, 2), keepdims=True)
        if self.sample_keys is not None:
            noise = 1 + self.deviation * self._draw(self.sample_keys, x.shape[-1])
            mean, variance = mean * noise[0], variance * noise[1]
        gain = scale * jax.lax.rsqrt(jnp.maximum(variance, 0) + 1e-3)
        return ((exact - mean) * gain + bias).astype(x.dtype)

    def _draw(self, sample_keys: Key[Array, " n"], channels: int) -> Float[Array, "2 n 1 1 c"]:
        layer = zlib.crc32("/".join(self.path).encode())

        def draw(key: Key[Array, ""]) -> Array:
            key = jax.random.fold_in(key, layer)
            return jax.random.truncated_normal(key, -2, 2, (2, 1, 1, channels))

        return jax.vmap(draw, out_axes=1)(sample_keys)


class PaperDepthNet(nn.Module):
    """Predicts unbounded depth from images whose sides are divisible by 32."""

    widths: Sequence[int] = (64, 128, 256, 512)
    reflect_padding: bool = False
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self,
        images: Float[Array, "n h w 3"],
        noise: ScalarLike = 0.0,
        sample_keys: Key[Array, " n"] | None = None,
    ) -> Float[Array, "n h w"]:
        norm = partial(RandomizedLayerNorm, noise, sample_keys)
        encoder = ResNet(self.widths, norm=norm, shortcut_norm=False, name="encoder")
        *skips, x = encoder((2 * images - 1).astype(self.dtype))
        for level in range(1, 6):
            width = max(self.widths[-1] >> level, 16)  # Fewer channels could all die.
            x = nn.relu(Conv(width, transpose=True, name=f"up{level}")(x))
            if skips:
                x = jnp.concatenate([x, skips.pop()], -1)
            x = nn.relu(self._conv(x, width, f"merge{level}"))
        return nn.softplus(self._conv(x, 1, "depth")[..., 0].astype(jnp.float32))

    def _conv(self, x: Maps, width: int, name: str) -> Maps:
        if not self.reflect_padding:
            return Conv(width, name=name)(x)
        x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), mode="reflect")
        return Conv(width, padding="VALID", name=name)(x)
