"""Depth Anything V2 (Yang et al. 2024): DINOv2 under a DPT head (Ranftl et al. 2021).

It gives inverse depth up to a scale and a shift, both unknown and different for each image.
"""

from collections.abc import Sequence
from functools import partial

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from depth_motion.backbones import dinov2, layers, pretrained
from depth_motion.backbones.pretrained import Params
from depth_motion.errors import UserError
from depth_motion.ops.conv import Maps, depth_to_space
from depth_motion.ops.resize import resize

PUBLISHED = "depth-anything/Depth-Anything-V2-Small-hf"
_BLOCKS_READ = (3, 6, 9, 12)
_ENLARGEMENTS = {"enlarge_0": 4, "enlarge_1": 2}
_Conv = partial(layers.Conv, padding="SYMMETRIC")

# By the first word of our layer's name, the published one. The number follows that word.
_PUBLISHED_NAMES = {
    "project": "neck.reassemble_stage.layers.{}.projection",
    "enlarge": "neck.reassemble_stage.layers.{}.resize",
    "shrink": "neck.reassemble_stage.layers.{}.resize",
    "level": "neck.convs.{}",
    "skip": "neck.fusion_stage.layers.{}.residual_layer1",
    "refine": "neck.fusion_stage.layers.{}.residual_layer2",
    "mix": "neck.fusion_stage.layers.{}.projection",
    "output": "head.conv{}",
}
# The coarsest level has nothing to be joined with, but the file holds a unit for it.
_UNNEEDED = r"backbone\.embeddings\.mask_token|neck\.fusion_stage\.layers\.0\.residual_layer1\."


class ResidualUnit(nn.Module):
    """Two convolutions, each after a ReLU, around a shortcut."""

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        y = _Conv(x.shape[-1], name="convolution1")(nn.relu(x))
        return x + _Conv(x.shape[-1], name="convolution2")(nn.relu(y))


class DptHead(nn.Module):
    """From the tokens of four blocks, as maps, to inverse depth at the size of DINOv2's input."""

    @nn.compact
    def __call__(self, tokens: Sequence[Maps]) -> Float[Array, "n h w"]:
        _, rows, columns, width = tokens[0].shape
        fused = width // 6
        levels = []  # At 4, 2, 1 and 1/2 times the size of the grid of tokens.
        for index, x in enumerate(tokens):
            channels = width >> (3 - index)
            x = _Conv(channels, 1, name=f"project_{index}")(x)
            if factor := _ENLARGEMENTS.get(name := f"enlarge_{index}"):
                # A transposed convolution whose taps do not overlap.
                x = depth_to_space(_Conv(factor**2 * channels, 1, name=name)(x), factor)
            elif index == 3:
                x = _Conv(channels, stride=2, name="shrink_3")(x)
            levels.append(_Conv(fused, use_bias=False, name=f"level_{index}")(x))

        sizes = [(factor * rows, factor * columns) for factor in (1, 2, 4, 8)]
        for index, (level, size) in enumerate(zip(reversed(levels), sizes, strict=True)):
            x = x + ResidualUnit(name=f"skip_{index}")(level) if index else level
            x = ResidualUnit(name=f"refine_{index}")(x)
            # Mixing channels commutes with interpolation, and costs a quarter before it.
            x = resize(_Conv(fused, 1, name=f"mix_{index}")(x), size, align_corners=True)

        x = _Conv(fused // 2, name="output_1")(x)
        x = resize(x, (dinov2.PATCH * rows, dinov2.PATCH * columns), align_corners=True)
        x = nn.relu(_Conv(32, name="output_2")(x))
        return nn.relu(_Conv(1, 1, name="output_3")(x.astype(jnp.float32)))[..., 0]


class DepthAnything(nn.Module):
    """Returns inverse depth at the images' size, and the map that `DinoV2` gives for `layers`."""

    layers: Sequence[int] = (5, 9)
    width: int = 384
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, images: Maps) -> tuple[Float[Array, "n h w"], Maps]:
        blocks = (*_BLOCKS_READ, *self.layers)
        (joined,) = dinov2.DinoV2(blocks, self.width, self.dtype, name="backbone")(images)
        *tokens, features = jnp.split(joined, [self.width * count for count in (1, 2, 3, 4)], -1)
        return DptHead(name="head")(tokens), features


def import_weights(source: str, expected: Params) -> Params:
    """Reads the layout of Hugging Face Transformers into the shapes of `expected`."""
    tensors = pretrained.Tensors(source)
    if "head.conv3.weight" not in tensors:
        raise UserError(
            f"The weights in {source} are not Depth Anything's, as Transformers stores them. Pass "
            f"--config.model.encoder.weights={PUBLISHED}, or the path of its model.safetensors."
        )
    head = {}
    for layer, *inner, leaf in flatten_dict(expected["head"]):
        role, _, number = layer.partition("_")
        name = ".".join([_PUBLISHED_NAMES[role].format(number), *inner])
        tensor = tensors.take(f"{name}.{'weight' if leaf == 'kernel' else leaf}")
        head[layer, *inner, leaf] = _in_our_layout(tensor, _ENLARGEMENTS.get(layer, 1))
    backbone = pretrained.take_dinov2(tensors, expected["backbone"], prefix="backbone.")
    imported = {"backbone": backbone, "head": unflatten_dict(head)}
    return tensors.finish(imported, expected, _UNNEEDED)


def _in_our_layout(tensor: np.ndarray, enlargement: int) -> np.ndarray:
    if tensor.ndim != 4:  # A bias.
        return np.tile(tensor, enlargement**2)
    if enlargement == 1:
        return tensor.transpose(2, 3, 1, 0)
    return tensor.transpose(0, 2, 3, 1).reshape(1, 1, len(tensor), -1)  # From (in, out, y, x).
