"""Up-projection blocks (Laina et al. 2016), which double a map's size, and their variants."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax.numpy as jnp

from depth_motion.models import layers
from depth_motion.ops import conv, upsample
from depth_motion.ops.conv import Maps
from depth_motion.ops.resize import max_pool, resize

BLOCKS = ("standard", "dilated", "extra_skip", "inception")
UPSAMPLERS = ("unpool", "bilinear", "transposed", "subpixel")
# The collection of kernels that hold an upsampler and the convolution after it in one. They
# depend only on the parameters, so prediction computes them once.
FOLDED = "folded"

Conv = partial(layers.Conv, kernel_init=layers.HE, use_bias=False)


class UpProjection(nn.Module):
    """An upsampler, then 5x5 branches that are added, or an Inception block."""

    features: int
    block: str
    upsampler: str
    norm: Callable[..., nn.Module]

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        if self.block == "inception":
            return self._inception(self._upsample(x))
        # Every branch starts with a 5x5 convolution of the same map, so they run as one.
        branches = 3 if self.block == "extra_skip" else 2
        kernel = self.param("kernel", layers.HE, (5, 5, x.shape[-1], branches * self.features))
        main, *skips = jnp.split(self.norm(name="norm")(self._widen(x, kernel)), branches, -1)
        main = self.norm(name="main_norm")(Conv(self.features, name="main")(nn.relu(main)))
        return nn.relu(sum(skips, main))

    def _widen(self, x: Maps, kernel: conv.Kernel) -> Maps:
        """The upsampler and the 5x5 convolution."""
        dilation = 2 if self.block == "dilated" else 1
        may_fold = self.is_mutable_collection(FOLDED) or self.has_variable(FOLDED, "kernels")

        def folded(compute: Callable[[], Any]) -> Any:
            return self.variable(FOLDED, "kernels", compute).value if may_fold else compute()

        if self.upsampler == "unpool" and dilation == 1:
            return upsample.phase_conv(x, folded(lambda: upsample.unpool_phases(kernel)))
        if self.upsampler == "subpixel" and dilation == 1 and may_fold:
            shuffle = self._subpixel_kernel(x)
            return upsample.phase_conv(x, folded(lambda: upsample.subpixel_phases(shuffle, kernel)))
        return conv.conv2d(self._upsample(x), kernel.astype(x.dtype), dilation=dilation)

    def _upsample(self, x: Maps) -> Maps:
        channels = x.shape[-1]
        if self.upsampler == "unpool":
            return upsample.unpool(x)
        if self.upsampler == "bilinear":
            return resize(x, (2 * x.shape[1], 2 * x.shape[2]))
        if self.upsampler == "transposed":
            kernel = self.param("transposed", layers.HE, (4, 4, channels, channels))
            return conv.conv_transpose2d(x, kernel.astype(x.dtype), stride=2, trim=1)
        return conv.depth_to_space(conv.conv2d(x, self._subpixel_kernel(x).astype(x.dtype)), 2)

    def _subpixel_kernel(self, x: Maps) -> conv.Kernel:
        """The four phases start out equal, so that there is no checkerboard."""
        shape = (1, 1, x.shape[-1], x.shape[-1])
        return self.param("subpixel", lambda key: jnp.tile(layers.HE(key, shape), 4))

    def _inception(self, x: Maps) -> Maps:
        def unit(y: Maps, size: int) -> Maps:
            return nn.relu(self.norm()(Conv(self.features // 4, size)(y)))

        paths = [unit(x, 1), unit(unit(x, 1), 3), unit(unit(x, 1), 5), unit(max_pool(x, 1, 1), 1)]
        return jnp.concatenate(paths, -1)
