"""The image encoders of the default recipes, behind one interface and in one table."""

import dataclasses
from collections.abc import Callable, Sequence

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from depth_motion.backbones import depth_anything, dinov2, pretrained
from depth_motion.backbones.layers import HE, Conv, standardise_imagenet
from depth_motion.backbones.pretrained import Params
from depth_motion.backbones.resnet import ResNet
from depth_motion.errors import UserError, choose
from depth_motion.ops.conv import Maps, depth_to_space, space_to_depth
from depth_motion.ops.resize import resize

Images = Float[Array, "n h w 3"]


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

    kind: str  # A key of ENCODERS.
    width: int | None = None  # Of the first stage or the tokens; by default the published one.
    layers: Sequence[int] = (5, 9)  # DINOv2's blocks to read.
    pixels_per_token: float = 13.0  # DINOv2's input is resized to this density.
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: Images) -> list[Maps]:
        maps = kind_of(self.kind).encode(images, self)
        _check_maps(self.kind, maps, images)
        return list(maps)


@dataclasses.dataclass(frozen=True)
class EncoderKind:
    """An entry of ENCODERS."""

    # From RGB in 0-1 and the settings, to a list of maps. It runs inside a compact module, so the
    # Flax modules that it makes hold the encoder's parameters. One map may have any size; of
    # several, the first has a quarter of the image's, and the last is the coarsest.
    encode: Callable[[Images, Encoder], Sequence[Maps]]
    # From `config.model.encoder.weights` and the fresh parameters, to a tree of the same shapes.
    import_weights: Callable[[str, Params], Params] | None = None
    # From the maps, to inverse depth [n, h, w] with a mean of 1, if they hold one. It may lack a
    # shift. The recipe for depth and motion starts from it, and learns a correction.
    prior: Callable[[Sequence[Maps]], Float[Array, "n h w"]] | None = None


def kind_of(name: str) -> EncoderKind:
    """The entry for `config.model.encoder.kind`."""
    return choose(ENCODERS, name, "model.encoder.kind")


def import_encoder(kind: str, source: str, expected: Params) -> Params:
    """Published weights for an `Encoder` whose parameters have the shapes of `expected`."""
    if (import_weights := kind_of(kind).import_weights) is None:
        raise UserError(
            f"The {kind} encoder has no published weights; "
            "leave config.model.encoder.weights empty."
        )
    imported = import_weights(source, expected)
    pretrained.check_shapes(source, imported, expected)
    return imported


def _check_maps(kind: str, maps: Sequence[Maps], images: Images) -> None:
    n, height, width, _ = images.shape
    is_list = isinstance(maps, list | tuple)
    shapes = [jnp.shape(level) for level in maps] if is_list else []
    if not shapes or any(len(shape) != 4 or shape[0] != n for shape in shapes):
        raise UserError(
            f"The {kind} encoder must return a list of maps, each [{n}, rows, columns, channels], "
            f"not {shapes if is_list else 'one ' + type(maps).__name__}."
        )
    quarter = (-(-height // 4), -(-width // 4))
    if shapes[1:] and shapes[0][1:3] != quarter:
        raise UserError(
            f"The first of the {kind} encoder's maps must be a quarter of the image's size, "
            f"{quarter}, not {shapes[0][1:3]}."
        )


def _in_whole_patches(images: Images, pixels_per_token: float) -> Images:
    rows, columns = (round(side / pixels_per_token) for side in images.shape[1:3])
    return resize(standardise_imagenet(images), (rows * dinov2.PATCH, columns * dinov2.PATCH))


def _dinov2(images: Images, encoder: Encoder) -> list[Maps]:
    net = dinov2.DinoV2(encoder.layers, encoder.width or 384, encoder.dtype, name="net")
    return net(_in_whole_patches(images, encoder.pixels_per_token))


def _import_dinov2(source: str, expected: Params) -> Params:
    return {"net": pretrained.import_dinov2(source, expected["net"])}


def _depth_anything(images: Images, encoder: Encoder) -> list[Maps]:
    """The first map is inverse depth, with each 4x4 cell as channels."""
    width = encoder.width or 384
    net = depth_anything.DepthAnything(encoder.layers, width, encoder.dtype, name="net")
    inverse_depth, features = net(_in_whole_patches(images, encoder.pixels_per_token))
    inverse_depth = resize(inverse_depth, images.shape[1:3])
    inverse_depth /= inverse_depth.mean((1, 2), keepdims=True) + 1e-6  # All of it may be sky.
    return [space_to_depth(inverse_depth[..., None], 4), features]


def _import_depth_anything(source: str, expected: Params) -> Params:
    return {"net": depth_anything.import_weights(source, expected["net"])}


def _depth_anything_prior(maps: Sequence[Maps]) -> Float[Array, "n h w"]:
    return depth_to_space(maps[0].astype(jnp.float32), 4)[..., 0]


def _resnet18(images: Images, encoder: Encoder) -> list[Maps]:
    net = ResNet([(encoder.width or 64) << stage for stage in range(3)], name="net")
    return net(standardise_imagenet(images).astype(encoder.dtype))[1:]


def _import_resnet18(source: str, expected: Params) -> Params:
    return {"net": pretrained.import_resnet(source, expected["net"], fold_statistics=True)}


def _small(images: Images, encoder: Encoder) -> list[Maps]:
    net = SmallEncoder(encoder.width or 24, name="net")
    return net(standardise_imagenet(images).astype(encoder.dtype))


ENCODERS = {
    "dinov2": EncoderKind(_dinov2, _import_dinov2),
    "depth_anything": EncoderKind(_depth_anything, _import_depth_anything, _depth_anything_prior),
    "resnet18": EncoderKind(_resnet18, _import_resnet18),
    "small": EncoderKind(_small),
}
