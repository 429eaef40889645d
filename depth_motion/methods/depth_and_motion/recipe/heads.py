"""The light networks for camera motion and object motion."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from depth_motion.backbones import layers
from depth_motion.backbones.decoder import Conv, Output
from depth_motion.ops import safe
from depth_motion.ops.conv import Maps, space_to_depth
from depth_motion.ops.resize import average_pool, resize

_MIN_SPEED = 0.01  # Lets things move in front of a camera that stands still.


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
    # Relative to the camera's, as a share of the camera's speed, forwards in time.
    relative_velocity: Float[Array, "n h w 3"]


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
        velocity = resize(2 * jnp.tanh(Output(3, 1)(coarse.astype(jnp.float32)) / 4), size)
        return ObjectMotion(Output(1, 1)(x.astype(jnp.float32))[..., 0] - 2, velocity)


def speed(translation: Float[Array, "*batch 3"]) -> Float[Array, "*batch"]:
    """The camera's speed, in which object motion is measured."""
    return jnp.sqrt(safe.squared_norm(translation) + _MIN_SPEED**2)


def velocity(
    motion: ObjectMotion, translation: Float[Array, "n 3"], direction: Float[Array, " n"]
) -> Float[Array, "n h w 3"]:
    """Each pixel's own translation, if it moves: the camera's, plus its relative one."""
    translation = stop_gradient(translation)
    signed_speed = direction * speed(translation)
    return signed_speed[:, None, None, None] * motion.relative_velocity - translation[:, None, None]


def moving_gate(motion: ObjectMotion) -> Float[Array, "n h w"]:
    """Nearly binary. A part-open gate would let the field make up for errors of depth."""
    return stop_gradient(jnp.clip(motion.moving_logit + 0.5, 0, 1))
