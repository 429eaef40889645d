"""Up-projection blocks (Laina et al. 2016), which double a map's size, and their variants."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from depth_motion.backbones import layers
from depth_motion.ops import conv
from depth_motion.ops.conv import Kernel, Maps, depth_to_space, padded_conv
from depth_motion.ops.resize import max_pool, resize

BLOCKS = ("standard", "dilated", "extra_skip", "inception")
UPSAMPLERS = ("unpool", "bilinear", "transposed", "subpixel")
# The collection of kernels that hold an upsampler and the convolution after it in one. They
# depend only on the parameters, so prediction computes them once.
FOLDED = "folded"

Conv = partial(layers.Conv, kernel_init=layers.HE, use_bias=False)
Kernel5 = Float[Array, "5 5 c_in c_out"]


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
            return phase_conv(x, folded(lambda: unpool_phases(kernel)))
        if self.upsampler == "subpixel" and dilation == 1 and may_fold:
            shuffle = self._subpixel_kernel(x)
            return phase_conv(x, folded(lambda: subpixel_phases(shuffle, kernel)))
        return conv.conv2d(self._upsample(x), kernel.astype(x.dtype), dilation=dilation)

    def _upsample(self, x: Maps) -> Maps:
        channels = x.shape[-1]
        if self.upsampler == "unpool":
            return unpool(x)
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


def unpool(x: Maps) -> Maps:
    """Puts each value at the top left of a 2x2 cell of zeros."""
    return lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), (0, 1, 1), (0, 1, 1), (0, 0, 0)])


def unpool_phases(kernel: Kernel5) -> list[Kernel]:
    """The taps that meet a value after `unpool`: 25 for four outputs instead of 100."""
    return [kernel[row::2, column::2] for row, column in np.ndindex(2, 2)]


def subpixel_phases(shuffle: Float[Array, "1 1 c 4*c_in"], kernel: Kernel5) -> list[Kernel]:
    """A 1x1 convolution, `depth_to_space` and `kernel` in one: 36 taps instead of 104."""
    c_in, c_out = kernel.shape[2:]
    shuffle = shuffle.reshape(-1, 2, 2, c_in)

    def phase(row: int, column: int) -> Kernel:
        taps = jnp.pad(kernel, ((row, 1 - row), (column, 1 - column), (0, 0), (0, 0)))
        taps = taps.reshape(3, 2, 3, 2, c_in, c_out)
        return jnp.einsum("cabd,iajbde->ijce", shuffle, taps, precision="highest")

    return [phase(row, column) for row, column in np.ndindex(2, 2)]


def phase_conv(x: Maps, phases: list[Kernel]) -> Maps:
    """Interleaves the four convolutions. A kernel of two taps reads a pixel and the next."""
    outputs = [
        padded_conv(x, kernel.astype(x.dtype), 1, [(taps - 2, 1) for taps in kernel.shape[:2]])
        for kernel in phases
    ]
    return depth_to_space(jnp.concatenate(outputs, -1), 2)
