"""MC-CNN (Žbontar and LeCun 2016): features for each view, and their similarity."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from depth_motion.backbones.layers import HE, Conv
from depth_motion.ops.conv import Maps, Padding

Features = Float[Array, "*n c"]

_FAINT = 0.1  # In deviations of the image: about five grey levels.


class Tower(nn.Module):
    """3x3 convolutions on standardised grey images."""

    width: int = 64
    dilations: Sequence[int] = (1, 1, 1, 1)
    unit_length: bool = True  # For the fast network, whose similarity is a dot product.
    census_radius: int = 0  # If set, the convolutions start from a soft census transform.
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: Float[Array, "n h w"], padding: Padding = "SAME") -> Maps:
        x = images[..., None].astype(self.dtype)
        if self.census_radius:
            x = _soft_census(images, self.census_radius, padding).astype(self.dtype)
            x = nn.relu(nn.Dense(self.width, dtype=self.dtype, kernel_init=HE)(x))
        for layer, dilation in enumerate(self.dilations):
            x = nn.relu(x) if layer else x
            x = Conv(self.width, padding=padding, dilation=dilation, kernel_init=HE)(x)
        if not self.unit_length:
            return nn.relu(x)
        length = jnp.square(x.astype(jnp.float32)).sum(-1, keepdims=True)
        return x * jax.lax.rsqrt(length + 1e-5).astype(x.dtype)


def _soft_census(images: Float[Array, "n h w"], radius: int, padding: Padding) -> Maps:
    """Each pixel, and its squashed differences from its neighbours.

    Faint texture then counts nearly as much as an object's outline, which would otherwise drag
    the background beside it along.
    """
    if padding != "VALID":
        images = jnp.pad(images, [(0, 0), (radius, radius), (radius, radius)], mode="edge")
    side = 2 * radius + 1
    height, width = (length - 2 * radius for length in images.shape[1:])
    shifted = [images[:, y : y + height, x : x + width] for y, x in np.ndindex(side, side)]
    centre = shifted.pop(side**2 // 2)
    steps = [(x - centre) / (jnp.abs(x - centre) + _FAINT) for x in shifted]
    return jnp.moveaxis(jnp.stack([centre, *steps]), 0, -1)


class Decision(nn.Module):
    """The accurate network's dense layers, which give the logit of a match."""

    width: int = 384
    layers: int = 4
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        def dense(features: int, use_bias: bool = True) -> nn.Dense:
            return nn.Dense(features, use_bias, self.dtype, kernel_init=HE)

        # The first layer on both features, split so that it runs once for each pixel.
        self.left, self.right = dense(self.width), dense(self.width, use_bias=False)
        self.hidden = [dense(self.width) for _ in range(self.layers - 1)]
        self.logit = nn.Dense(1, dtype=jnp.float32)

    def project(self, left: Features, right: Features) -> tuple[Features, Features]:
        """Each view's share of the first layer."""
        return self.left(left), self.right(right)

    def __call__(self, left: Features, right: Features) -> Float[Array, "*n"]:
        """From the results of `project`."""
        x = nn.relu(left + right)
        for layer in self.hidden:
            x = nn.relu(layer(x))
        return self.logit(x)[..., 0]
