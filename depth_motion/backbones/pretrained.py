"""Reads published weights, from the Hugging Face hub or a file, into our parameter trees.

Every tensor of the file is either used or left out by name here, and every parameter is filled.
"""

import re
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from depth_motion.errors import UserError, explaining
from depth_motion.settings import WEIGHTS_SUFFIX

Params = dict[str, Any]


class Tensors:
    """A safetensors file whose tensors are taken out one by one."""

    def __init__(self, source: str) -> None:
        from safetensors import SafetensorError
        from safetensors.numpy import load_file

        self.source = source
        try:
            self._left = load_file(locate(source))
        except (SafetensorError, OSError) as error:
            raise UserError(f"Cannot read weights from {source}: {error}") from error

    def __contains__(self, key: str) -> bool:
        return key in self._left

    def take(self, key: str) -> np.ndarray:
        """Removes one tensor and returns it."""
        if key not in self._left:
            raise UserError(f"The weights in {self.source} lack {key}.")
        return self._left.pop(key).astype(np.float32)

    def finish(self, imported: Params, expected: Params, unneeded: str) -> Params:
        """Checks the result's shapes, and that all tensors left match the pattern `unneeded`."""
        if unused := sorted(key for key in self._left if not re.match(unneeded, key)):
            raise UserError(f"The weights in {self.source} hold {unused[0]}, which has no place.")
        check_shapes(self.source, imported, expected)
        return imported


def check_shapes(source: str, imported: Params, expected: Params) -> None:
    """Refuses a tree that differs from `expected` in its names or its shapes."""
    found, needed = (flatten_dict(jax.tree.map(np.shape, x), sep="/") for x in (imported, expected))
    for name in needed | found:
        if found.get(name) != needed.get(name):
            raise UserError(
                f"The weights in {source} give {name} the shape {found.get(name)}, "
                f"but the model needs {needed.get(name, 'no such parameter')}."
            )


def import_resnet(source: str, expected: Params, fold_statistics: bool) -> Params:
    """Reads torchvision's or timm's ResNet into the shapes of `expected`.

    A norm that measures its own statistics takes only batch norm's scale and bias. With
    `fold_statistics`, the stored mean and variance are folded into them.
    """
    return _read_resnet(source, expected, fold_statistics)[0]


def import_batch_norm_resnet(source: str, expected: Params) -> tuple[Params, Params]:
    """The same for a ResNet that goes on measuring: its parameters, and its statistics."""
    return _read_resnet(source, expected, fold_statistics=False)


def import_vgg(source: str, expected: Params) -> Params:
    """Reads whichever of VGG-16's convolutions `expected` names."""
    tensors = Tensors(source)
    imported = {
        name: {
            "kernel": tensors.take(_torch_name(name, "weight")).transpose(2, 3, 1, 0),
            "bias": tensors.take(_torch_name(name, "bias")),
        }
        for name in expected
    }
    return tensors.finish(imported, expected, r"features\.\d+\.|pre_logits\.|head\.|classifier\.")


def _read_resnet(source: str, expected: Params, fold_statistics: bool) -> tuple[Params, Params]:
    tensors, measured = Tensors(source), {}

    def batch_norm(path: tuple[str, ...], fold: bool) -> tuple[np.ndarray, np.ndarray]:
        names = ("weight", "bias", "running_mean", "running_var")
        scale, bias, mean, variance = (tensors.take(_torch_name(*path, name)) for name in names)
        measured[*path, "mean"], measured[*path, "var"] = mean, variance
        gain = scale / np.sqrt(variance + 1e-5)
        return (gain, bias - mean * gain) if fold else (scale, bias)

    wanted, flat = flatten_dict(expected), {}
    for *parents, layer, leaf in wanted:
        path = (*parents, layer)
        if leaf == "scale":
            flat[*path, "scale"], flat[*path, "bias"] = batch_norm(path, fold_statistics)
        elif leaf == "kernel":
            kernel = tensors.take(_torch_name(*path, "weight")).transpose(2, 3, 1, 0)
            if layer == "downsample_0" and (*parents, "downsample_1", "scale") not in wanted:
                # A shortcut without a norm keeps that norm's gain, and so its trained size.
                kernel = kernel * batch_norm((*parents, "downsample_1"), fold=True)[0]
            flat[*path, leaf] = kernel
    stages = sum(name.startswith("layer") and name.endswith("_0") for name in expected)
    unneeded = rf"fc\.|.*num_batches_tracked|layer[{stages + 1}-9]\."
    return tensors.finish(unflatten_dict(flat), expected, unneeded), unflatten_dict(measured)


def import_dinov2(source: str, expected: Params) -> Params:
    """Reads DINOv2, in the layout of Hugging Face Transformers, into the shapes of `expected`."""
    tensors = Tensors(source)
    imported = take_dinov2(tensors, expected)
    built = "|".join(map(str, range(expected["blocks"]["gain1"].shape[0])))
    unneeded = rf"embeddings\.mask_token|encoder\.layer\.(?!({built})\.)"
    return tensors.finish(imported, expected, unneeded)


def take_dinov2(tensors: Tensors, expected: Params, prefix: str = "") -> Params:
    """Takes as many of DINOv2's blocks as `expected` has, from the keys under `prefix`."""

    def take(key: str) -> np.ndarray:
        return tensors.take(prefix + key)

    def dense(*names: str) -> Params:
        return {
            "kernel": np.concatenate([take(f"{name}.weight") for name in names]).T,
            "bias": np.concatenate([take(f"{name}.bias") for name in names]),
        }

    def norm(name: str) -> Params:
        return {"scale": take(f"{name}.weight"), "bias": take(f"{name}.bias")}

    def block(name: str) -> Params:
        return {
            "norm1": norm(f"{name}.norm1"),
            "qkv": dense(*(f"{name}.attention.attention.{x}" for x in ("query", "key", "value"))),
            "projection": dense(f"{name}.attention.output.dense"),
            "gain1": take(f"{name}.layer_scale1.lambda1"),
            "norm2": norm(f"{name}.norm2"),
            "fc1": dense(f"{name}.mlp.fc1"),
            "fc2": dense(f"{name}.mlp.fc2"),
            "gain2": take(f"{name}.layer_scale2.lambda1"),
        }

    count = expected["blocks"]["gain1"].shape[0]
    blocks = [block(f"encoder.layer.{index}") for index in range(count)]
    positions = take("embeddings.position_embeddings")[0]
    side = round((len(positions) - 1) ** 0.5)
    patch_kernel = take("embeddings.patch_embeddings.projection.weight").transpose(2, 3, 1, 0)
    return {
        "embedding": {
            "kernel": patch_kernel.reshape(-1, patch_kernel.shape[-1]),
            "bias": take("embeddings.patch_embeddings.projection.bias"),
        },
        "class_token": take("embeddings.cls_token")[0, 0] + positions[0],
        "positions": positions[1:].reshape(1, side, side, -1),
        "blocks": jax.tree.map(lambda *layers: np.stack(layers), *blocks),
        "norm": norm("layernorm"),
    }


def _torch_name(*path: str) -> str:
    return re.sub(r"_(?=\d)", ".", ".".join(path))


def locate(source: str) -> Path:
    """The file itself, or the hub's file of that model, downloaded once."""
    if source.endswith(WEIGHTS_SUFFIX):
        return Path(source).expanduser()
    from huggingface_hub import hf_hub_download

    with explaining(
        f"Cannot get the pretrained weights {source} ({{cause}}). Download "
        f"https://huggingface.co/{source}/resolve/main/model.safetensors on any machine and "
        "pass --config.model.encoder.weights=/path/to/model.safetensors."
    ):
        return Path(hf_hub_download(source, "model.safetensors"))
