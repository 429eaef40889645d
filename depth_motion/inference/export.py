"""A predictor with its weights and its preprocessing, as a program that `jax.export` loads."""

import functools
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from depth_motion.data import transforms
from depth_motion.geometry import cameras
from depth_motion.inference import padding
from depth_motion.inference.predictor import Predictor
from depth_motion.io import files, images
from depth_motion.methods.contract import Batch, batch_of_one
from depth_motion.ops.banded import apply_band
from depth_motion.ops.resize import Size, resize
from depth_motion.rendering import selection
from depth_motion.rendering.dibr import Rgb

Program = tuple[Callable[..., Batch], dict[str, jax.ShapeDtypeStruct]]  # With its inputs by name.

_USUAL_DISPARITIES = 128


def export(predictor: Predictor, output: Path, size: Size) -> list[Path]:
    """Writes NAME.jax for each thing that the model predicts from images of `size`, and a JSON."""
    images.check_size(size[0], size[1], output)
    output.mkdir(parents=True, exist_ok=True)
    written = []
    for name, (function, inputs) in _programs(predictor, size).items():
        program = jax.jit(functools.partial(function, predictor))
        exported = jax.export.export(program, platforms=("cpu", "cuda"))(*inputs.values())
        written.append(output / f"{name}.jax")
        with files.replacing(written[-1]) as partial:
            partial.write_bytes(exported.serialize())
        outputs = jax.tree.unflatten(exported.out_tree, exported.out_avals)
        shapes = {
            side: {key: {"shape": x.shape, "dtype": str(x.dtype)} for key, x in arrays.items()}
            for side, arrays in (("inputs", inputs), ("outputs", outputs))
        }
        about = {"units": predictor.units, "step": predictor.step}
        files.write_json(output / f"{name}.json", about | shapes)
    return written


def _programs(predictor: Predictor, size: Size) -> dict[str, Program]:
    picture = jax.ShapeDtypeStruct((*size, 3), jnp.uint8)
    if predictor.task == "disparity":
        return {"disparity": (_disparity, {"left": picture, "right": picture})}
    if predictor.task == "view":
        return {"right_view": (_right_view, {"image": picture})}
    programs: dict[str, Program] = {"depth": (_depth, {"image": picture})}
    if predictor.task == "motion":
        given = predictor.config.model.intrinsics == "given"
        camera = {"intrinsics": jax.ShapeDtypeStruct((4,), jnp.float32)} if given else {}
        programs["motion"] = _motion, {"image": picture, "next_image": picture, **camera}
    return programs


def _depth(model: Predictor, image: Rgb) -> Batch:
    return _enlarged(_predict(model, image=_resized(image, model.size)), image.shape[:2])


def _motion(
    model: Predictor, image: Rgb, next_image: Rgb, intrinsics: Float[Array, "4"] | None = None
) -> Batch:
    size = image.shape[:2]
    camera = jnp.asarray(cameras.guess_intrinsics(size)) if intrinsics is None else intrinsics
    image, next_image = (_resized(x, model.size) for x in (image, next_image))
    camera = cameras.resize_intrinsics(camera, size, model.size)
    result = _predict(model, image=image, next_image=next_image, intrinsics=camera)
    return _enlarged(result, size) | {
        "next_from_current": result["next_from_current"][0],
        "object_motion": resize(result["object_motion"], size)[0],
        "intrinsics": cameras.resize_intrinsics(result["intrinsics"][0], model.size, size),
    }


def _disparity(model: Predictor, left: Rgb, right: Rgb) -> Batch:
    size = left.shape[:2]
    pads = [(0, new - old) for old, new in zip(size, padding.padded_size(size), strict=True)]
    left, right = (jnp.pad(_grey(x), pads, mode="edge") for x in (left, right))
    searched = jnp.arange(min(model.config.stereo.disparities or _USUAL_DISPARITIES, left.shape[1]))
    result = _predict(model, left=left, right=right, filled=jnp.array(size), disparities=searched)
    return {key: value[0, : size[0], : size[1]] for key, value in result.items()}


def _right_view(model: Predictor, image: Rgb) -> Batch:
    result = _predict(model, image=_resized(image, model.size))
    scale = image.shape[1] / model.size[1]
    shifts, reach = scale * result["shifts"][0], scale * np.abs(model.config.model.shifts).max()
    return {
        "right": selection.select_bytes(image, result["probabilities"], shifts, reach),
        "disparity": scale * resize(result["disparity"], image.shape[:2])[0],
    }


def _predict(model: Predictor, **example: Array) -> Batch:
    return model.function(model.params, batch_of_one(example))


def _enlarged(result: Batch, size: Size) -> Batch:
    return {"depth": 1 / resize(1 / result["depth"], size)[0]}


def _resized(image: Rgb, size: Size) -> Rgb:
    """`transforms.resize_image`, with each axis's weights read off what it does to an identity."""
    values = image.astype(jnp.float32)
    for axis, length in enumerate(size):
        identity = np.eye(image.shape[axis], dtype=np.float32)
        weights = transforms.resize_image(identity, (len(identity), length))
        values = apply_band(values, weights, axis)
    return jnp.rint(values).astype(jnp.uint8)


def _grey(image: Rgb) -> UInt8[Array, "h w"]:
    """OpenCV's luma, to the bit."""
    weighted = image.astype(jnp.int32) @ jnp.array([9798, 19235, 3735])
    return ((weighted + 2**14) >> 15).astype(jnp.uint8)
