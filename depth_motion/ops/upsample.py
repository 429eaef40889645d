"""Doubling a map and convolving it, without ever convolving the doubled map.

Each of the four phases of the output, (even or odd row, even or odd column), is a small
convolution of the original map.
"""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from depth_motion.ops.conv import Kernel, Maps, depth_to_space, padded_conv

Kernel5 = Float[Array, "5 5 c_in c_out"]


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
