"""The motion network of Li et al. 2020: camera motion, refined into a field of object motion."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Key, ScalarLike

from depth_motion.backbones.layers import GLOROT, Conv
from depth_motion.ops import safe
from depth_motion.ops.conv import Kernel, Maps
from depth_motion.ops.resize import resize

MIN_SCALE = 0.001


class PaperMotion(NamedTuple):
    """Motion from the first frame of a pair to the second."""

    angles: Float[Array, "n 3"]
    translation: Float[Array, "n 3"]
    residual: Float[Array, "n h w 3"]
    bottleneck: Float[Array, "n c"]


class Refinement(nn.Module):
    """Enlarges the field to one encoder level's size and corrects it from that level."""

    @nn.compact
    def __call__(self, field: Float[Array, "n low_h low_w 3"], features: Maps) -> Maps:
        field = resize(field, (features.shape[1], features.shape[2]), align_corners=True)
        width = max(4, features.shape[-1])
        x = jnp.concatenate([field.astype(features.dtype), features], -1)
        # The two branches open on the same input, so one convolution computes both.
        both = nn.relu(Conv(2 * width, kernel_init=_two_glorot_kernels)(x))
        long_branch = nn.relu(Conv(width)(both[..., width:]))
        x = jnp.concatenate([both[..., :width], long_branch], -1)
        return field + Conv(3, size=1, use_bias=False)(x)


class PaperMotionNet(nn.Module):
    """Takes both frames' colour, and usually depth, stacked along the channels."""

    width: int = 16  # Of the first of seven levels; each doubles it.
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, pair: Maps, antisymmetry: ScalarLike = 0.0) -> PaperMotion:
        """The second half of the batch holds the first half's pairs in reverse.

        At an `antisymmetry` of 1, the camera's motion is f(a, b) - f(b, a). At 0 it is f(a, b).
        """
        levels = [pair.astype(self.dtype)]
        for level in range(7):
            levels.append(nn.relu(Conv(self.width << level, stride=2)(levels[-1])))
        bottleneck = levels[-1].astype(jnp.float32).mean((1, 2))
        ego = nn.Dense(6, use_bias=False, kernel_init=GLOROT, precision="highest")(bottleneck)
        ego -= antisymmetry * jnp.roll(ego, len(ego) // 2, 0)
        field = nn.Dense(3, kernel_init=GLOROT, precision="highest")(ego)[:, None, None]
        for features in reversed(levels):
            field = Refinement()(field, features)
        turn = self.param("rotation_scale", nn.initializers.constant(0.01), ())
        move = self.param("translation_scale", nn.initializers.constant(0.01), ())
        return PaperMotion(turn * ego[:, :3], move * ego[:, 3:], move * field, bottleneck)


def keep_above_average(residual: Float[Array, "n h w 3"]) -> Float[Array, "n h w 3"]:
    """The paper's auto-mask, with a threshold per sample so that samples stay independent."""
    size = safe.norm(residual)
    return residual * (size > size.mean((1, 2), keepdims=True))[..., None]


def _two_glorot_kernels(key: Key[Array, ""], shape: tuple[int, ...]) -> Kernel:
    half = (*shape[:-1], shape[-1] // 2)
    return jnp.concatenate([GLOROT(k, half) for k in jax.random.split(key)], -1)
