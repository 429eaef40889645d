"""Intrinsics that are given, predicted for each pair, or learned for each video."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from depth_motion.backbones.layers import GLOROT
from depth_motion.errors import one_of
from depth_motion.ops.resize import Size


class Intrinsics(nn.Module):
    """Returns (fx, fy, cx, cy) in pixels."""

    mode: str
    size: Size
    square_pixels: bool = False  # Whether a video's two focal lengths share one variable.

    @nn.compact
    def __call__(
        self,
        guess: Float[Array, "n 4"],
        bottleneck: Float[Array, "n c"],
        video: Int[Array, " n"] | None = None,
        flipped: Bool[Array, " n"] | None = None,
        num_videos: int = 0,
    ) -> Float[Array, "n 4"]:
        """`num_videos` counts only at initialisation. Without `video`, all videos are averaged."""
        one_of(("given", "learned", "per_video"), self.mode, "model.intrinsics")
        if self.mode == "given":
            return guess
        if self.mode == "learned":
            sides = jnp.array(self.size[::-1], jnp.float32)
            focal = nn.softplus(nn.Dense(2, kernel_init=GLOROT)(bottleneck))
            centre = 0.5 + nn.Dense(2, use_bias=False, kernel_init=GLOROT)(bottleneck)
            return jnp.concatenate([sides * focal, sides * centre - 0.5], -1)
        # The table corrects the guess, which has been through the same crop as the frames.
        table = self.variable("params", "corrections", jnp.zeros, (num_videos, 4)).value
        correction = table.mean(0, keepdims=True) if video is None else table[video]
        zoom = jnp.exp(correction[:, :1] if self.square_pixels else correction[:, :2])
        shift = correction[:, 2:] * guess[:, :2]
        if flipped is not None:
            shift *= jnp.where(flipped[:, None], jnp.array([-1.0, 1.0]), 1.0)
        return jnp.concatenate([guess[:, :2] * zoom, guess[:, 2:] + shift], -1)
