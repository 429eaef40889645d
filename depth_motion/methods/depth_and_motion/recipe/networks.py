"""The default recipe's forward pass, which training and prediction share.

Depth is divided by its harmonic mean, frame by frame, and motion is in the same unit.
"""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from depth_motion.backbones import decoder, encoders
from depth_motion.backbones.layers import compute_dtype
from depth_motion.geometry import cameras, rigid
from depth_motion.geometry.alignment import Grey, Pose
from depth_motion.geometry.warp import warp_pixels
from depth_motion.methods import encoding
from depth_motion.methods.depth_and_motion.intrinsics import Intrinsics
from depth_motion.methods.depth_and_motion.recipe import heads
from depth_motion.ops import safe
from depth_motion.ops.conv import Maps
from depth_motion.ops.resize import Size, average_pool, resize
from depth_motion.ops.sampling import sample_bilinear


class DepthPrediction(NamedTuple):
    """What one frame shows by itself."""

    inverse_depth: Float[Array, "n h w"]  # With a mean of 1.
    unit: Float[Array, " n"]  # The length of that unit, in metres if the model was taught them.
    features: Maps
    semantics: Maps

    def inverse_depth_at(self, size: Size) -> Float[Array, "n new_h new_w"]:
        """Inverse depth, enlarged or averaged down."""
        factor = self.inverse_depth.shape[1] // size[0]
        return resize(average_pool(self.inverse_depth, max(factor, 1)), size)


class Networks(nn.Module):
    """An encoder, three light heads and the intrinsics."""

    config: ConfigDict

    def setup(self) -> None:
        model, data = self.config.model, self.config.data
        dtype, self.encoder = compute_dtype(model.dtype), encoding.encoder(model)
        self.depth = decoder.DepthHead(3 * model.width, model.width, model.output_stride, dtype)
        self.shifted_prior = decoder.ShiftedPrior(model.output_stride)
        self.pose = heads.PoseHead(model.width // 2)
        self.motion = heads.MotionHead(model.width)
        size = (data.height, data.width)
        self.intrinsics = Intrinsics(model.intrinsics, size, square_pixels=True)

    def predict_depth(
        self, image: Float[Array, "n h w 3"], maps: list[Maps] | None = None
    ) -> DepthPrediction:
        """`maps` are the encoder's output, if it is known already."""
        maps = self.encoder(image) if maps is None else maps
        inverse_depth, features = self.depth(image, maps)
        if prior := encoders.kind_of(self.encoder.kind).prior:
            # The head starts out constant, so it is now a correction that starts at none.
            inverse_depth *= self.shifted_prior(prior(maps), features)
        mean = inverse_depth.mean((1, 2))
        return DepthPrediction(inverse_depth / mean[:, None, None], 1 / mean, features, maps[-1])

    def camera_motion(self, earlier: Grey, later: Grey) -> tuple[Pose, Float[Array, "n c"]]:
        """From half-size frames: the motion forwards in time, and the features behind it."""
        motion = self.pose(average_pool(earlier, 2), average_pool(later, 2))
        return (rigid.rotation_from_angles(motion.angles), motion.translation), motion.bottleneck

    def object_motion(
        self,
        prediction: DepthPrediction,
        image: Grey,
        other: Grey,
        other_from_image: Pose,
        intrinsics: Float[Array, "n 4"],
        direction: Float[Array, " n"],
    ) -> heads.ObjectMotion:
        """From half-size frames. `direction` is 1 where `other` is the later one, or else -1."""
        small, small_other = average_pool(image, 2), average_pool(other, 2)
        size = (small.shape[1], small.shape[2])
        intrinsics = cameras.resize_intrinsics(intrinsics, image.shape[1:], size)
        inverse_depth = prediction.inverse_depth_at(size)
        cues = _cues(small, small_other, inverse_depth, other_from_image, intrinsics, direction)
        return self.motion(prediction.semantics, prediction.features, stop_gradient(cues))


def grey(image: Float[Array, "*shape 3"]) -> Float[Array, "*shape"]:
    """The mean of the channels."""
    return safe.channel_sum(image) / 3


def _cues(
    image: Grey,
    other: Grey,
    inverse_depth: Grey,
    pose: Pose,
    intrinsics: Float[Array, "n 4"],
    direction: Float[Array, " n"],
) -> Float[Array, "n h w 8"]:
    """How well each pixel is explained as static, and as keeping pace with the camera."""
    rotation, translation = pose

    def error(translation: Array) -> Grey:
        warp = warp_pixels(1 / inverse_depth, rotation, translation[:, None, None], intrinsics)
        return warp.in_view * (sample_bilinear(other, warp.x, warp.y) - image)

    down, across = jnp.gradient(image, axis=(1, 2))
    texture = jnp.sqrt(down**2 + across**2) + 0.02
    # Dividing by the texture turns differences of brightness into rough distances in pixels.
    static, pacing = error(translation) / texture, error(0 * translation) / texture
    flow = pacing * direction[:, None, None] / texture
    column = jnp.broadcast_to(jnp.linspace(-1, 1, image.shape[2]), image.shape)
    cues = [jnp.abs(static), jnp.abs(pacing), (pacing - static) * pacing, flow * across]
    cues += [flow * down, 5 * texture, jnp.log(inverse_depth) / 2, column]
    return jnp.tanh(jnp.stack(cues, -1))
