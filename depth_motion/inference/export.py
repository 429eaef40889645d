"""A predictor with its weights and its preprocessing, as a program that `jax.export` loads."""

import functools
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from depth_motion.data import transforms
from depth_motion.inference import padding
from depth_motion.inference.framing import Framing
from depth_motion.inference.predictor import Predictor
from depth_motion.io import images, records
from depth_motion.io.bars import Bars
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
    programs = _programs(predictor, size)
    paths = {name: (output / f"{name}.json", output / f"{name}.jax") for name in programs}
    for own in paths.values():
        records.refuse_foreign(own, own[:1])
    for name, (function, inputs) in programs.items():
        program = jax.jit(functools.partial(function, predictor))
        exported = jax.export.export(program, platforms=("cpu", "cuda"))(*inputs.values())
        outputs = jax.tree.unflatten(exported.out_tree, exported.out_avals)
        with records.publishing(paths[name][0], predictor.origin) as (folder, facts):
            (folder / f"{name}.jax").write_bytes(exported.serialize())
            facts |= predictor.about()
            if predictor.units == "metres" and "intrinsics" not in inputs:
                is_known = _framing(predictor, size).metres_per_unit() is not None
                facts["units"] = "metres" if is_known else "relative"
            for side, arrays in (("inputs", inputs), ("outputs", outputs)):
                facts[side] = {
                    k: {"shape": x.shape, "dtype": str(x.dtype)} for k, x in arrays.items()
                }
    return [program for _, program in paths.values()]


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
    framing = _framing(model, image.shape)
    return {
        "depth": 1 / _enlarged(framing, 1 / _predict(model, image=_placed(framing, image))["depth"])
    }


def _motion(
    model: Predictor, image: Rgb, next_image: Rgb, intrinsics: Float[Array, "4"] | None = None
) -> Batch:
    framing, scale = _framing(model, image.shape), None
    if model.units == "metres" and intrinsics is not None:
        scale = framing.metres_per_unit(intrinsics[0])
    scale = 1.0 if scale is None else scale
    camera = framing.to_network(jnp.asarray(framing.guess()) if intrinsics is None else intrinsics)
    image, next_image = (_placed(framing, x) for x in (image, next_image))
    result = _predict(model, image=image, next_image=next_image, intrinsics=camera)
    return {
        "depth": scale / _enlarged(framing, 1 / result["depth"]),
        "next_from_current": result["next_from_current"][0].at[:3, 3].multiply(scale),
        "object_motion": scale * _enlarged(framing, result["object_motion"]),
        "intrinsics": framing.to_picture(result["intrinsics"][0]),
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


def _framing(model: Predictor, size: Size) -> Framing:
    return Framing.of(size, Bars(), model.size, model.lenses)


def _placed(framing: Framing, image: Rgb) -> Rgb:
    return framing.pad(_resized(image, framing.inner))


def _enlarged(framing: Framing, output: Array) -> Array:
    """`Framing.enlarge`, of a batch of one."""
    if any(framing.margins):
        output = framing.margins.crop(resize(output, framing.network)[0])[None]
    return resize(output, framing.picture)[0]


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
