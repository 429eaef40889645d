"""The ResNet encoder (He et al. 2016), with parameters named as torchvision names them."""

from collections.abc import Callable, Sequence
from functools import partial

import flax.linen as nn

from depth_motion.models.layers import Affine, Conv
from depth_motion.ops.conv import Maps
from depth_motion.ops.resize import max_pool

Norm = Callable[..., nn.Module]

# Imported weights were trained with equal padding on both sides, which "SAME" is not at stride 2.
_Conv = partial(
    Conv,
    padding="SYMMETRIC",
    use_bias=False,
    kernel_init=nn.initializers.variance_scaling(2.0, "fan_out", "normal"),
)


class BasicBlock(nn.Module):
    """Two 3x3 convolutions around a shortcut."""

    width: int
    stride: int
    norm: Norm
    shortcut_norm: bool

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        y = nn.relu(self.norm(name="bn1")(_Conv(self.width, 3, self.stride, name="conv1")(x)))
        y = self.norm(name="bn2")(_Conv(self.width, name="conv2")(y))
        if x.shape != y.shape:
            x = _Conv(self.width, 1, self.stride, name="downsample_0")(x)
            if self.shortcut_norm:
                x = self.norm(name="downsample_1")(x)
        return nn.relu(x + y)


class ResNet(nn.Module):
    """ResNet-18 by default. Returns the stem's output, at half size, then each stage's."""

    widths: Sequence[int] = (64, 128, 256, 512)
    blocks: int = 2
    norm: Norm = Affine
    shortcut_norm: bool = True

    @nn.compact
    def __call__(self, x: Maps) -> list[Maps]:
        x = nn.relu(self.norm(name="bn1")(_Conv(self.widths[0], 7, 2, name="conv1")(x)))
        maps = [x]
        x = max_pool(x, radius=1, stride=2)
        for stage, width in enumerate(self.widths, start=1):
            for block in range(self.blocks):
                stride = 2 if stage > 1 and block == 0 else 1
                name = f"layer{stage}_{block}"
                x = BasicBlock(width, stride, self.norm, self.shortcut_norm, name=name)(x)
            maps.append(x)
        return maps
