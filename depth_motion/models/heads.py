"""The default recipe's light networks for depth, camera motion and object motion."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax.lax import stop_gradient
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from depth_motion.models import layers
from depth_motion.ops.conv import Maps, depth_to_space, space_to_depth
from depth_motion.ops.resize import average_pool, resize

Conv = partial(layers.Conv, kernel_init=layers.HE)
Output = partial(layers.Conv, kernel_init=nn.initializers.zeros)

_LOG_RANGE = 3.0  # Depth stays within a factor of e^3 of TYPICAL_DEPTH.
TYPICAL_DEPTH = 10.0
OUTPUT_STRIDES = (1, 2, 4)


def _decode(
    images: Float[Array, "n h w 3"],
    maps: Sequence[Maps],
    width: int,
    fine_width: int,
    dtype: DTypeLike,
) -> Maps:
    """Inside a compact module: features at a quarter of the image's size."""
    *skips, x = (level.astype(dtype) for level in maps)
    x = nn.relu(Conv(width, 1)(x))
    x += nn.relu(Conv(width)(x))
    x = depth_to_space(Conv(4 * fine_width, 1)(x), 2)
    # The pixels themselves join the finest level, to put edges where the image has them.
    pixels = space_to_depth((2 * images - 1).astype(dtype), 4)
    skips[:1] = [jnp.concatenate([pixels, *skips[:1]], -1)]
    for skip in reversed(skips):
        x = resize(x, (skip.shape[1], skip.shape[2])) + Conv(fine_width, 1)(skip)
        x = nn.relu(Conv(fine_width)(nn.relu(x)))
    return x


class DepthHead(nn.Module):
    """Returns inverse depth, and the features at a quarter of the image's size that gave it."""

    width: int = 96
    fine_width: int = 32
    output_stride: int = 4
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, images: Float[Array, "n h w 3"], maps: Sequence[Maps]
    ) -> tuple[Float[Array, "n low_h low_w"], Maps]:
        x = _decode(images, maps, self.width, self.fine_width, self.dtype)
        block = 4 // self.output_stride
        logit = Output(block**2, size=1 if block == 1 else 3)(x.astype(jnp.float32))
        logit = depth_to_space(logit, block)[..., 0] / 4
        return jnp.exp(_LOG_RANGE * jnp.tanh(logit / _LOG_RANGE)) / TYPICAL_DEPTH, x


class PlaneHead(nn.Module):
    """Returns a logit for each plane of disparity, at a quarter of the image's size."""

    planes: int
    width: int = 32
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, images: Float[Array, "n h w 3"], maps: Sequence[Maps]
    ) -> Float[Array, "n planes low_h low_w"]:
        x = _decode(images, maps, 3 * self.width, self.width, self.dtype)
        kernel = self.param("kernel", nn.initializers.zeros, (self.width, self.planes))
        bias = self.param("bias", nn.initializers.zeros, (self.planes, 1, 1))
        return jnp.einsum("nhwc,cp->nphw", x.astype(jnp.float32), kernel) + bias


class CameraMotion(NamedTuple):
    """From the earlier frame to the later, in units of the frame's harmonic mean depth."""

    angles: Float[Array, "n 3"]
    translation: Float[Array, "n 3"]
    bottleneck: Float[Array, "n c"]


class PoseHead(nn.Module):
    """Takes two small grey frames in the order of time. It is tiny, so it stays in float32."""

    width: int = 16

    @nn.compact
    def __call__(
        self, earlier: Float[Array, "n h w"], later: Float[Array, "n h w"]
    ) -> CameraMotion:
        x = jnp.stack([earlier + later - 1, 4 * (later - earlier)], -1)
        for level, size in enumerate((5, 3, 3)):
            x = nn.relu(Conv(self.width << level, size, stride=2)(x))
        # Flattened, not pooled: the same flow means different motion in different places.
        x = nn.relu(nn.Dense(4 * self.width, kernel_init=layers.HE)(x.reshape(len(x), -1)))
        motion = nn.Dense(6, kernel_init=nn.initializers.normal(0.01), precision="highest")(x)
        motion *= jnp.array([0.01, 0.02, 0.01, 0.02, 0.02, 0.05])  # Typical sizes for one frame.
        return CameraMotion(motion[:, :3], motion[:, 3:], x)


class ObjectMotion(NamedTuple):
    """At an eighth of the image's size."""

    moving_logit: Float[Array, "n h w"]
    # Velocity relative to the camera's, as a share of the camera's speed, forwards in time.
    drift: Float[Array, "n h w 3"]


class MotionHead(nn.Module):
    """Says what moves and how, from what it looks like and from how it fails to warp."""

    width: int = 32

    @nn.compact
    def __call__(self, semantics: Maps, depth_features: Maps, cues: Maps) -> ObjectMotion:
        """`depth_features` and `cues` are at a quarter of the image's size."""
        dtype = depth_features.dtype
        # This head starts late, on features whose size nothing else has kept in bounds.
        normalise = nn.RMSNorm(use_scale=False, dtype=dtype)
        x = Conv(self.width, 1)(normalise(average_pool(depth_features, 2)))
        x += Conv(self.width, 1)(space_to_depth(cues.astype(dtype), 2))
        size = (x.shape[1], x.shape[2])
        x = nn.silu(x + resize(Conv(self.width, 1)(normalise(stop_gradient(semantics))), size))
        coarse = nn.silu(Conv(self.width, stride=2)(x))
        coarse = nn.silu(Conv(self.width)(coarse))
        x = nn.silu(Conv(self.width // 2)(x + resize(coarse, size)))
        # Velocity comes from the coarse level, so that an object tends to move as one.
        drift = resize(2 * jnp.tanh(Output(3, 1)(coarse.astype(jnp.float32)) / 4), size)
        return ObjectMotion(Output(1, 1)(x.astype(jnp.float32))[..., 0] - 2, drift)
