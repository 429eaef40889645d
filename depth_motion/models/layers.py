"""Layers that the networks share. Each computes in its input's dtype, from float32 weights."""

import zlib

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Key, ScalarLike

from depth_motion.ops import conv
from depth_motion.ops.conv import Maps

GLOROT = nn.initializers.glorot_uniform()
HE = nn.initializers.he_uniform()


class Conv(nn.Module):
    """A square convolution. `transpose` makes it the 3x3 one that doubles the size."""

    features: int
    size: int = 3
    stride: int = 1
    padding: conv.Padding = "SAME"
    use_bias: bool = True
    transpose: bool = False
    kernel_init: nn.initializers.Initializer = GLOROT
    dilation: int = 1

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", self.kernel_init, shape).astype(x.dtype)
        if self.transpose:
            x = conv.conv_transpose2d(x, kernel)
        else:
            x = conv.conv2d(x, kernel, self.stride, self.padding, self.dilation)
        if self.use_bias:
            x += self.param("bias", nn.initializers.zeros, (self.features,)).astype(x.dtype)
        return x


class Affine(nn.Module):
    """A scale and a bias per channel: batch norm with frozen statistics folded in."""

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        return x * scale.astype(x.dtype) + bias.astype(x.dtype)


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


def standardise_imagenet(images: Float[Array, "n h w 3"]) -> Float[Array, "n h w 3"]:
    """The input normalisation that torchvision's and DINOv2's weights expect."""
    return (images - jnp.array([0.485, 0.456, 0.406])) / jnp.array([0.229, 0.224, 0.225])
