"""The ResNet encoder (He et al. 2016), with parameters named as torchvision names them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import flax.linen as nn

from depth_motion.backbones.layers import Affine, Conv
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


# By depth: the blocks in each stage, and whether they are bottlenecks.
ARCHITECTURES = {18: ((2, 2, 2, 2), False), 50: ((3, 4, 6, 3), True), 101: ((3, 4, 23, 3), True)}


class Block(nn.Module):
    """Two 3x3 convolutions, or a bottleneck of three, around a shortcut."""

    width: int
    stride: int
    norm: Norm
    shortcut_norm: bool
    bottleneck: bool

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        plan = [(self.width, 3, self.stride), (self.width, 3, 1)]
        if self.bottleneck:
            plan = [(self.width, 1, 1), (self.width, 3, self.stride), (4 * self.width, 1, 1)]
        y = x
        for number, shape in enumerate(plan, start=1):
            y = _Conv(*shape, name=f"conv{number}")(nn.relu(y) if number > 1 else y)
            y = self.norm(name=f"bn{number}")(y)
        if x.shape != y.shape:
            x = _Conv(y.shape[-1], 1, self.stride, name="downsample_0")(x)
            if self.shortcut_norm:
                x = self.norm(name="downsample_1")(x)
        return nn.relu(x + y)


class ResNet(nn.Module):
    """ResNet-18 by default. Returns the stem's output, at half size, then each stage's."""

    widths: Sequence[int] = (64, 128, 256, 512)
    blocks: Sequence[int] = (2, 2, 2, 2)
    norm: Norm = Affine
    shortcut_norm: bool = True
    bottleneck: bool = False

    @nn.compact
    def __call__(self, x: Maps, bypasses: Mapping[int, nn.Module] | None = None) -> list[Maps]:
        """A stage's bypass takes the map before that stage, and is added to its output."""
        x = nn.relu(self.norm(name="bn1")(_Conv(self.widths[0], 7, 2, name="conv1")(x)))
        maps, design = [x], (self.norm, self.shortcut_norm, self.bottleneck)
        x = max_pool(x, radius=1, stride=2)
        for stage, width in enumerate(self.widths, start=1):
            for block in range(self.blocks[stage - 1]):
                stride, name = 2 if stage > 1 and block == 0 else 1, f"layer{stage}_{block}"
                x = Block(width, stride, *design, name=name)(x)
            if bypasses and stage in bypasses:
                x += bypasses[stage](maps[-1])
            maps.append(x)
        return maps
