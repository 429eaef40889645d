"""Narrow random weights in Depth Anything's published layout, and its forward pass in NumPy."""

import cv2
import numpy as np
from scipy import ndimage, special

WIDTH, FUSED = 64, 10
NECK = (8, 16, 32, 64)


def random_weights(seed):
    rng, weights = np.random.default_rng(seed), {}

    def layer(name, *shape, bias=True):
        weights[f"{name}.weight"] = rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        if bias:
            weights[f"{name}.bias"] = 0.1 * rng.normal(size=shape[0])

    for name, count in {
        "cls_token": (1,),
        "mask_token": (),
        "position_embeddings": (1370,),
    }.items():
        weights[f"backbone.embeddings.{name}"] = rng.normal(size=(1, *count, WIDTH))
    layer("backbone.embeddings.patch_embeddings.projection", WIDTH, 3, 14, 14)
    layer("backbone.layernorm", WIDTH)
    for block in (f"backbone.encoder.layer.{index}" for index in range(12)):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layer(f"{block}.attention.{name}", WIDTH, WIDTH)
        layer(f"{block}.mlp.fc1", 4 * WIDTH, WIDTH)
        layer(f"{block}.mlp.fc2", WIDTH, 4 * WIDTH)
        for number in (1, 2):
            layer(f"{block}.norm{number}", WIDTH)
            weights[f"{block}.layer_scale{number}.lambda1"] = 0.5 * rng.normal(size=WIDTH)
    for index, (channels, taps) in enumerate(zip(NECK, (4, 2, 0, 3), strict=True)):
        layer(f"neck.reassemble_stage.layers.{index}.projection", channels, WIDTH, 1, 1)
        if taps:
            layer(f"neck.reassemble_stage.layers.{index}.resize", channels, channels, taps, taps)
        layer(f"neck.convs.{index}", FUSED, channels, 3, 3, bias=False)
        fusion = f"neck.fusion_stage.layers.{index}"
        layer(f"{fusion}.projection", FUSED, FUSED, 1, 1)
        for unit, number in np.ndindex(2, 2):
            layer(f"{fusion}.residual_layer{unit + 1}.convolution{number + 1}", FUSED, FUSED, 3, 3)
    layer("head.conv1", FUSED // 2, FUSED, 3, 3)
    layer("head.conv2", 32, FUSED // 2, 3, 3)
    layer("head.conv3", 1, 32, 1, 1)
    return {name: np.float32(tensor) for name, tensor in weights.items()}


def inverse_depth(weights, image):
    """Of one standardised image whose sides are multiples of 14."""

    def conv(x, name, **options):
        return convolve(x, weights[f"{name}.weight"], **options) + weights.get(f"{name}.bias", 0)

    def unit(x, name):
        y = conv(x.clip(0), f"{name}.convolution1")
        return x + conv(y.clip(0), f"{name}.convolution2")

    patches = conv(image, "backbone.embeddings.patch_embeddings.projection", stride=14)
    levels = []
    for index, x in enumerate(transformer(weights, patches)[2::3]):
        x = conv(x, f"neck.reassemble_stage.layers.{index}.projection")
        name = f"neck.reassemble_stage.layers.{index}.resize"
        if index < 2:
            x = convolve_transposed(x, weights[f"{name}.weight"]) + weights[f"{name}.bias"]
        levels.append(conv(conv(x, name, stride=2) if index == 3 else x, f"neck.convs.{index}"))
    x = levels.pop()
    for fusion in (f"neck.fusion_stage.layers.{index}" for index in range(4)):
        if not fusion.endswith("0"):
            x = x + unit(levels.pop(), f"{fusion}.residual_layer1")
        x = unit(x, f"{fusion}.residual_layer2")
        x = stretch(x, levels[-1].shape[:2] if levels else 2 * np.array(x.shape[:2]))
        x = conv(x, f"{fusion}.projection")
    x = stretch(conv(x, "head.conv1"), image.shape[:2])
    return conv(conv(x, "head.conv2").clip(0), "head.conv3").clip(0)[..., 0]


def transformer(weights, patches):
    """Every block's output after the final norm, as a map. There is one head of attention."""

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    (table,), outputs = weights["backbone.embeddings.position_embeddings"], []
    grid = table[1:].reshape(37, 37, WIDTH)
    patches = patches + cv2.resize(grid, patches.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    first = weights["backbone.embeddings.cls_token"][0] + table[0]
    x = np.vstack([first, patches.reshape(-1, WIDTH)])
    for block in (f"backbone.encoder.layer.{index}" for index in range(12)):
        y = norm(x, f"{block}.norm1")
        q, k, v = (linear(y, f"{block}.attention.attention.{s}") for s in ("query", "key", "value"))
        y = special.softmax(q @ k.T / np.sqrt(WIDTH), axis=1) @ v
        y = linear(y, f"{block}.attention.output.dense")
        x = x + weights[f"{block}.layer_scale1.lambda1"] * y
        y = linear(norm(x, f"{block}.norm2"), f"{block}.mlp.fc1")
        y = linear(y * special.ndtr(y), f"{block}.mlp.fc2")
        x = x + weights[f"{block}.layer_scale2.lambda1"] * y
        outputs.append(norm(x, "backbone.layernorm")[1:].reshape(patches.shape))
    return outputs


def convolve(x, kernel, stride=1):
    """The kernel is (out, in, y, x). Only 3x3 ones pad."""
    size = kernel.shape[-1]
    x = np.pad(x, [(int(size == 3),) * 2] * 2 + [(0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(x, (size, size), (0, 1))
    return np.einsum("hwiyx,oiyx->hwo", windows[::stride, ::stride], kernel)


def convolve_transposed(x, kernel):
    """The kernel is (in, out, y, x), and as large as the stride."""
    size = kernel.shape[-1]
    large = np.zeros((size * x.shape[0], size * x.shape[1], kernel.shape[1]))
    for row, column in np.ndindex(size, size):
        large[row::size, column::size] = x @ kernel[:, :, row, column]
    return large


def stretch(x, size):
    """Linear, with the centres of the corner pixels kept in place."""
    return ndimage.zoom(x, (*np.divide(size, x.shape[:2]), 1), order=1, mode="nearest")
