"""The depth network of Li et al. 2020: a ResNet-18 U-Net with randomised layer norm."""

from collections.abc import Sequence
from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Key, ScalarLike

from depth_motion.models.layers import Conv, RandomizedLayerNorm
from depth_motion.models.resnet import ResNet
from depth_motion.ops.conv import Maps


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
