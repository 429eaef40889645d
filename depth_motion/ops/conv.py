"""Convolutions that equal `lax`'s, in whichever form the backend runs fastest.

cuDNN needs no help. XLA's CPU convolution is slow on small maps, when transposed and in its
kernel gradient, so there each of these becomes a matrix product or a plain convolution.
"""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from depth_motion.ops.platforms import by_platform

Maps = Float[Array, "n h w c"]
Kernel = Float[Array, "kh kw c_in c_out"]
# "SAME" puts an odd extra pixel at the bottom and right; "SYMMETRIC" pads as PyTorch models do.
Padding = Literal["SAME", "SYMMETRIC", "VALID"]
Pads = Sequence[tuple[int, int]]

_MAX_ROWS_FOR_MATMUL = 4


def conv2d(
    x: Maps, kernel: Kernel, stride: int = 1, padding: Padding = "SAME", dilation: int = 1
) -> Maps:
    """Cross-correlates `x` with `kernel`, padding with zeros. A dilated one has stride 1."""
    window = [dilation * (size - 1) + 1 for size in kernel.shape[:2]]
    if padding == "SYMMETRIC":
        pads: Pads = [(size // 2, size // 2) for size in window]
    else:
        pads = lax.padtype_to_pads(x.shape[1:3], window, (stride, stride), padding)
    return padded_conv(x, kernel, stride, pads, dilation)


def conv_transpose2d(x: Maps, kernel: Kernel, stride: int = 2, trim: int = 0) -> Maps:
    """Input i and tap k, of at most 2 * stride, go to output stride * i + k - trim."""
    # Output stride * i + phase reads inputs i - 1 and i through taps phase + stride and phase, so
    # all phases together are one 2x2 convolution.
    (_, height, width, _), (size, _, c_in, c_out) = x.shape, kernel.shape
    taps = jnp.pad(kernel, [(0, 2 * stride - size)] * 2 + [(0, 0)] * 2)
    taps = taps.reshape(2, stride, 2, stride, c_in, c_out)
    phases = taps[::-1, :, ::-1].transpose(0, 2, 4, 1, 3, 5).reshape(2, 2, c_in, -1)
    large = depth_to_space(padded_conv(x, phases, 1, [(1, int(trim > 0))] * 2), stride)
    return large[:, trim : trim + stride * height, trim : trim + stride * width]


def space_to_depth(x: Maps, block: int) -> Maps:
    """Turns each block x block cell into one pixel, channels ordered (row, column, channel)."""
    n, h, w, c = x.shape
    cells = x.reshape(n, h // block, block, w // block, block * c)
    return cells.swapaxes(2, 3).reshape(n, h // block, w // block, block * block * c)


def depth_to_space(x: Maps, block: int) -> Maps:
    """The inverse of `space_to_depth`."""
    n, h, w, c = x.shape
    cells = x.reshape(n, h, w, block, c // block)
    return cells.swapaxes(2, 3).reshape(n, h * block, w * block, c // block**2)


def padded_conv(x: Maps, kernel: Kernel, stride: int, pads: Pads, dilation: int = 1) -> Maps:
    """`conv2d` with the zeros before and after the rows and the columns spelled out."""
    return _on_any_platform(x, kernel, stride, tuple(map(tuple, pads)), dilation)


@partial(jax.jit, static_argnums=(2, 3, 4), inline=True)  # Traced once for each shape.
def _on_any_platform(x: Maps, kernel: Kernel, stride: int, pads: Pads, dilation: int) -> Maps:
    forms = _cpu_conv, _lax_conv
    cpu, plain = (partial(form, stride=stride, pads=pads, dilation=dilation) for form in forms)
    return by_platform(x, kernel, cpu=cpu, default=plain)


def _cpu_conv(x: Maps, kernel: Kernel, stride: int, pads: Pads, dilation: int) -> Maps:
    rows = (x.shape[1] + sum(pads[0]) - dilation * (kernel.shape[0] - 1) - 1) // stride + 1
    if stride == 1 and kernel.shape[:2] != (1, 1) and rows > _MAX_ROWS_FOR_MATMUL:
        return _unstrided_conv(x, kernel, tuple(pads), dilation)
    x = jnp.pad(x, ((0, 0), *pads, (0, 0)))
    if kernel.shape[:2] == (1, 1) or rows <= _MAX_ROWS_FOR_MATMUL:
        return _conv_as_matmul(x, kernel, stride, dilation)
    return _unstrided_conv(*_fold_stride(x, kernel, stride), ((0, 0), (0, 0)), 1)


def _lax_conv(x: Maps, kernel: Kernel, stride: int, pads: Pads, dilation: int = 1) -> Maps:
    layout, dilations = ("NHWC", "HWIO", "NHWC"), (dilation, dilation)
    return lax.conv_general_dilated(x, kernel, (stride, stride), pads, None, dilations, layout)


def _conv_as_matmul(x: Maps, kernel: Kernel, stride: int, dilation: int) -> Maps:
    kh, kw, c_in, c_out = kernel.shape
    h, w = x.shape[1] - dilation * (kh - 1), x.shape[2] - dilation * (kw - 1)
    patches = [
        lax.slice(x, (0, i, j, 0), (len(x), i + h, j + w, c_in), (1, stride, stride, 1))
        for i in range(0, dilation * kh, dilation)
        for j in range(0, dilation * kw, dilation)
    ]
    matrix = jnp.concatenate(patches, -1).reshape(-1, kh * kw * c_in)
    return (matrix @ kernel.reshape(-1, c_out)).reshape(*patches[0].shape[:3], c_out)


def _fold_stride(x: Maps, kernel: Kernel, stride: int) -> tuple[Maps, Kernel]:
    """Moves the stride into the channels, which leaves an equal convolution of stride 1."""
    taps = [-(-size // stride) for size in kernel.shape[:2]]
    x_pads, kernel_pads = [], []
    for size, window, count in zip(x.shape[1:3], kernel.shape[:2], taps, strict=True):
        x_pads.append((0, ((size - window) // stride + count) * stride - size, 0))
        kernel_pads.append((0, count * stride - window))
    x = lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), *x_pads, (0, 0, 0)])
    kernel = jnp.pad(kernel, [*kernel_pads, (0, 0), (0, 0)])
    c_out = kernel.shape[-1]
    kernel = space_to_depth(kernel.reshape(1, *kernel.shape[:2], -1), stride)
    return space_to_depth(x, stride), kernel.reshape(*taps, -1, c_out)


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _unstrided_conv(x: Maps, kernel: Kernel, pads: Pads, dilation: int) -> Maps:
    return _lax_conv(x, kernel, 1, pads, dilation)


def _forward(
    x: Maps, kernel: Kernel, pads: Pads, dilation: int
) -> tuple[Maps, tuple[Maps, Kernel]]:
    return _unstrided_conv(x, kernel, pads, dilation), (x, kernel)


def _backward(
    pads: Pads, dilation: int, saved: tuple[Maps, Kernel], grad: Maps
) -> tuple[Maps, Kernel]:
    x, kernel = saved
    kh, kw, c_in, c_out = kernel.shape
    down, across = (range(0, dilation * size, dilation) for size in (kh, kw))
    rest = [(taps[-1] - a, taps[-1] - b) for taps, (a, b) in zip((down, across), pads, strict=True)]
    x_grad = _lax_conv(grad, kernel[::-1, ::-1].swapaxes(2, 3), 1, rest, dilation)

    # Row shifts of the input times column shifts of the gradient give every tap in one product,
    # from kh + kw copies instead of kh * kw. One sample at a time keeps the copies in cache.
    def add_sample(total: Array, sample: tuple[Array, Array]) -> tuple[Array, None]:
        inputs, outputs = sample
        rows = [inputs[i : i + outputs.shape[0]] for i in down]
        columns = [jnp.pad(outputs, ((0, 0), (j, across[-1] - j), (0, 0))) for j in across]
        left, right = jnp.concatenate(rows, -1), jnp.concatenate(columns, -1)
        return total + jnp.einsum("hwi,hwo->io", left, right), None

    padded = jnp.pad(x, ((0, 0), *pads, (0, 0)))
    taps, _ = lax.scan(add_sample, jnp.zeros((kh * c_in, kw * c_out), x.dtype), (padded, grad))
    return x_grad, taps.reshape(kh, c_in, kw, c_out).swapaxes(1, 2)


_unstrided_conv.defvjp(_forward, _backward)
