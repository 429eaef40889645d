"""The multi-level fusion network of Jia et al., which with no fusion is Laina et al.'s FCRN."""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from depth_motion.backbones import layers
from depth_motion.backbones.resnet import ARCHITECTURES, ResNet
from depth_motion.methods.supervised_depth.up_projection import UpProjection
from depth_motion.ops.conv import Maps
from depth_motion.ops.resize import max_pool, resize

Conv = partial(layers.Conv, kernel_init=layers.HE)
_FUSION_WEIGHT = 0.1


class Adjust(nn.Module):
    """Carries a stage's input past it. It starts at zero, which keeps the pretrained behaviour."""

    features: int

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        x = layers.Conv(self.features, 1, kernel_init=nn.initializers.zeros)(x)
        return max_pool(x, radius=1, stride=2)


class FusionNet(nn.Module):
    """Returns depth in metres, at 16 times the size of the encoder's last map."""

    resnet: int = 101
    adjust_levels: int = 2
    block: str = "standard"
    upsampler: str = "subpixel"
    fused_stages: int = 2
    encoder_width: int = 64
    width: int = 1024  # Of the decoder's input.
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, images: Float[Array, "n h w 3"], norm: Callable[..., nn.Module]
    ) -> Float[Array, "n out_h out_w"]:
        blocks, bottleneck = ARCHITECTURES[self.resnet]
        widths = [self.encoder_width << stage for stage in range(4)]
        bypasses = {
            stage: Adjust(widths[stage - 1] * (4 if bottleneck else 1), name=f"adjust{stage - 1}")
            for stage in range(4 - self.adjust_levels, 4)
        }
        encoder = ResNet(widths, blocks, norm, bottleneck=bottleneck, name="encoder")
        x = encoder(layers.standardise_imagenet(images).astype(self.dtype), bypasses)[-1]

        x = norm(name="reduce_norm")(Conv(self.width, 1, use_bias=False, name="reduce")(x))
        stages = []
        for stage in range(1, 5):
            width = self.width >> stage
            x = UpProjection(width, self.block, self.upsampler, norm, name=f"up{stage}")(x)
            stages.append(x)
        size, features = x.shape[1:3], x.shape[-1]
        for stage in range(3, 3 - self.fused_stages, -1):
            source, name = stages[stage - 1], f"fuse{stage}"
            if stage == 3:
                x += _FUSION_WEIGHT * Conv(features, name=name)(resize(source, size))
            else:
                x += _FUSION_WEIGHT * resize(Conv(features, 1, name=name)(source), size)
        output = layers.Conv(1, kernel_init=nn.initializers.normal(0.001), name="output")
        return nn.relu(output(x.astype(jnp.float32))[..., 0])
