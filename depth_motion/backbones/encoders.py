"""The image encoders of the default recipes, behind one interface."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from depth_motion.backbones import dinov2, pretrained
from depth_motion.backbones.layers import HE, Conv, standardise_imagenet
from depth_motion.backbones.resnet import ResNet
from depth_motion.errors import UserError, one_of
from depth_motion.ops.conv import Maps, space_to_depth
from depth_motion.ops.resize import resize


class SmallEncoder(nn.Module):
    """Three plain stages, for training from scratch on small images."""

    width: int = 24

    @nn.compact
    def __call__(self, images: Maps) -> list[Maps]:
        x, maps = space_to_depth(images, 2), []
        for stage in range(3):
            x = nn.relu(Conv(self.width << stage, stride=2, kernel_init=HE)(x))
            x += nn.relu(Conv(self.width << stage, kernel_init=HE)(x))
            maps.append(x / 2)
        return maps


class Encoder(nn.Module):
    """Turns RGB in 0-1 into feature maps, finest first."""

    kind: str
    width: int | None = None  # Of the first stage or the tokens; by default the published one.
    layers: Sequence[int] = (5, 9)  # DINOv2's blocks to read.
    pixels_per_token: float = 13.0  # DINOv2's input is resized to this density.
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: Float[Array, "n h w 3"]) -> list[Maps]:
        one_of(("dinov2", "resnet18", "small"), self.kind, "model.encoder.kind")
        x = standardise_imagenet(images)
        if self.kind == "dinov2":
            rows, columns = (round(side / self.pixels_per_token) for side in images.shape[1:3])
            x = resize(x, (rows * dinov2.PATCH, columns * dinov2.PATCH))
            return dinov2.DinoV2(self.layers, self.width or 384, self.dtype, name="net")(x)
        if self.kind == "resnet18":
            widths = [(self.width or 64) << stage for stage in range(3)]
            return ResNet(widths, name="net")(x.astype(self.dtype))[1:]
        return SmallEncoder(self.width or 24, name="net")(x.astype(self.dtype))


def import_encoder(kind: str, source: str, expected: dict[str, Any]) -> dict[str, Any]:
    """Published weights for an `Encoder` whose parameters have the shapes of `expected`."""
    if kind == "dinov2":
        return {"net": pretrained.import_dinov2(source, expected["net"])}
    if kind == "resnet18":
        return {"net": pretrained.import_resnet(source, expected["net"], fold_statistics=True)}
    raise UserError(f"The {kind} encoder has no published weights; leave its weights empty.")
