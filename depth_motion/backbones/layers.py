"""Layers that the networks share. Each computes in its input's dtype, from float32 weights."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from depth_motion.errors import choose
from depth_motion.ops import conv
from depth_motion.ops.conv import Maps

GLOROT = nn.initializers.glorot_uniform()
HE = nn.initializers.he_uniform()


def compute_dtype(name: str) -> DTypeLike:
    """The networks' dtype for `config.model.dtype`. Most CPUs gain nothing from bfloat16."""
    auto = jnp.float32 if jax.default_backend() == "cpu" else jnp.bfloat16
    dtypes = {"auto": auto, "float32": jnp.float32, "bfloat16": jnp.bfloat16}
    return choose(dtypes, name, "model.dtype")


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


def standardise_imagenet(images: Float[Array, "n h w 3"]) -> Float[Array, "n h w 3"]:
    """The input normalisation that torchvision's and DINOv2's weights expect."""
    return (images - jnp.array([0.485, 0.456, 0.406])) / jnp.array([0.229, 0.224, 0.225])
