"""The view-synthesis networks of Xie et al. 2016 (Deep3D) and of Zhu, Zhao and Yang."""

from collections.abc import Callable, Sequence
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Key

from depth_motion.backbones import layers
from depth_motion.ops import conv
from depth_motion.ops.conv import Maps

_NEW = nn.initializers.normal(0.01)
Conv = partial(layers.Conv, kernel_init=_NEW)
_FIRST_OF_STAGE = (0, 5, 10, 17, 24)  # In VGG-16's list of layers, where a ReLU follows each.


def bilinear_kernel(factor: int, channels: int) -> Float[np.ndarray, "k k c c"]:
    """The transposed convolution that enlarges each channel by itself."""
    taps = 1 - np.abs(np.arange(2 * factor) + 0.5 - factor) / factor if factor > 1 else np.ones(1)
    return (np.outer(taps, taps)[..., None, None] * np.eye(channels)).astype(np.float32)


class Enlarge(nn.Module):
    """A transposed convolution that starts as bilinear interpolation."""

    factor: int

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        start = bilinear_kernel(self.factor, x.shape[-1])
        kernel = self.param("kernel", lambda _: jnp.asarray(start))
        if self.factor == 1:
            return conv.conv2d(x, kernel.astype(x.dtype))
        return conv.conv_transpose2d(x, kernel.astype(x.dtype), self.factor, self.factor // 2)


class Trunk(nn.Module):
    """The first convolutions of each of VGG-16's five stages. Returns every output, by stage."""

    convolutions: Sequence[int]
    width: int = 64

    @nn.compact
    def __call__(self, x: Maps) -> list[list[Maps]]:
        stages: list[list[Maps]] = []
        for stage, count in enumerate(self.convolutions):
            x, outputs = _pool(x) if stage else x, []
            for layer in range(count):
                name = f"features_{_FIRST_OF_STAGE[stage] + 2 * layer}"
                x = layers.Conv(self.width << min(stage, 3), kernel_init=layers.HE, name=name)(x)
                x = nn.relu(x)
                outputs.append(x)
            stages.append(outputs)
        return stages


class Deep3D(nn.Module):
    """Returns the logits of the planes, and each branch's own at half the size."""

    planes: int
    convolutions: Sequence[int] = (2, 2, 3, 3, 2)
    every_layer: bool = True  # Whether each convolution has a branch, or each of four pools.
    width: int = 64
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self,
        images: Float[Array, "n h w 3"],
        norm: Callable[[], nn.Module],
        keys: Key[Array, " n"] | None,
    ) -> tuple[Maps, list[Maps]]:
        """With a key for each image, the dense path drops half its units."""
        x = layers.standardise_imagenet(images).astype(self.dtype)
        stages = Trunk(self.convolutions, self.width, name="encoder")(x)
        taps = [_pool(stage[-1]) for stage in stages[:4]]
        if self.every_layer:
            taps = [*map(_pool, stages[0]), *(x for stage in stages[1:] for x in stage)]
        half = images.shape[1] // 2
        branches = [
            Enlarge(half // x.shape[1])(nn.relu(Conv(self.planes)(norm()(x)))) for x in taps
        ]

        x = _pool(stages[-1][-1])
        n, rows, columns, _ = x.shape
        x = x.reshape(n, -1)
        for layer in range(2):
            x = nn.relu(nn.Dense(8 * self.width, dtype=x.dtype, kernel_init=_NEW)(x))
            x = x if keys is None else jax.vmap(partial(_dropout, layer))(keys, x)
        x = nn.relu(nn.Dense(rows * columns * self.planes, dtype=x.dtype, kernel_init=_NEW)(x))
        total = sum(branches, Enlarge(16)(x.reshape(n, rows, columns, -1)))
        return Conv(self.planes)(nn.relu(Enlarge(2)(nn.relu(total)))), branches


def _pool(x: Maps) -> Maps:
    rows = jnp.maximum(x[:, ::2], x[:, 1::2])
    return jnp.maximum(rows[:, :, ::2], rows[:, :, 1::2])


def _dropout(layer: int, key: Key[Array, ""], x: Float[Array, " c"]) -> Float[Array, " c"]:
    return jnp.where(jax.random.bernoulli(jax.random.fold_in(key, layer), 0.5, x.shape), 2 * x, 0)
