"""A predictor with its weights and its preprocessing, as a program that `jax.export` loads."""

from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Shaped, UInt8

from depth_motion.data import transforms
from depth_motion.geometry import cameras
from depth_motion.inference import pairs
from depth_motion.inference.predictor import Predictor
from depth_motion.io import files, images
from depth_motion.methods.contract import Batch
from depth_motion.ops.resize import Size, resize
from depth_motion.rendering import selection

Rgb = UInt8[Array, "h w 3"]
Program = tuple[Callable[..., Batch], dict[str, jax.ShapeDtypeStruct]]  # With its inputs by name.

_USUAL_DISPARITIES = 128


def export(predictor: Predictor, output: Path, size: Size) -> list[Path]:
    """Writes NAME.jax for each thing that the model predicts from images of `size`, and a JSON."""
    images.check_size(size[0], size[1], output)
    output.mkdir(parents=True, exist_ok=True)
    written = []
    for name, (function, inputs) in _programs(predictor, size).items():
        exported = jax.export.export(jax.jit(function), platforms=("cpu", "cuda"))(*inputs.values())
        written.append(output / f"{name}.jax")
        with files.replacing(written[-1]) as partial:
            partial.write_bytes(exported.serialize())
        outputs = jax.tree.unflatten(exported.out_tree, exported.out_avals)
        shapes = {
            side: {key: {"shape": x.shape, "dtype": str(x.dtype)} for key, x in arrays.items()}
            for side, arrays in (("inputs", inputs), ("outputs", outputs))
        }
        files.write_json(
            output / f"{name}.json", {"units": predictor.units, "step": predictor.step, **shapes}
        )
    return written


def _programs(predictor: Predictor, size: Size) -> dict[str, Program]:
    picture = jax.ShapeDtypeStruct((*size, 3), jnp.uint8)

    def predict(**example: Array) -> Batch:
        batch = jax.tree.map(lambda x: x[None], example)
        return predictor.function(predictor.params, batch)

    def enlarged(result: Batch) -> Batch:
        return {"depth": 1 / resize(1 / result["depth"], size)[0]}

    def depth(image: Rgb) -> Batch:
        return enlarged(predict(image=_resized(image, predictor.size)))

    def motion(image: Rgb, next_image: Rgb, intrinsics: Array | None = None) -> Batch:
        camera = jnp.asarray(cameras.guess_intrinsics(size)) if intrinsics is None else intrinsics
        image, next_image = (_resized(x, predictor.size) for x in (image, next_image))
        camera = cameras.resize_intrinsics(camera, size, predictor.size)
        result = predict(image=image, next_image=next_image, intrinsics=camera)
        return enlarged(result) | {
            "next_from_current": result["next_from_current"][0],
            "object_motion": resize(result["object_motion"], size)[0],
            "intrinsics": cameras.resize_intrinsics(result["intrinsics"][0], predictor.size, size),
        }

    def disparity(left: Rgb, right: Rgb) -> Batch:
        left, right = (jnp.pad(_grey(x), pairs.padding(size), mode="edge") for x in (left, right))
        count = min(predictor.config.stereo.disparities or _USUAL_DISPARITIES, left.shape[1])
        result = predict(left=left, right=right, disparities=jnp.arange(count))
        return {key: value[0, : size[0], : size[1]] for key, value in result.items()}

    def right_view(image: Rgb) -> Batch:
        result, scale = predict(image=_resized(image, predictor.size)), size[1] / predictor.size[1]
        reach = scale * np.abs(predictor.config.model.shifts).max()
        right = selection.select_bytes(
            image, result["probabilities"], scale * result["shifts"][0], reach
        )
        return {"right": right, "disparity": scale * resize(result["disparity"], size)[0]}

    if predictor.task == "disparity":
        return {"disparity": (disparity, {"left": picture, "right": picture})}
    if predictor.task == "view":
        return {"right_view": (right_view, {"image": picture})}
    programs: dict[str, Program] = {"depth": (depth, {"image": picture})}
    if predictor.task == "motion":
        given = predictor.config.model.intrinsics == "given"
        camera = {"intrinsics": jax.ShapeDtypeStruct((4,), jnp.float32)} if given else {}
        programs["motion"] = motion, {"image": picture, "next_image": picture, **camera}
    return programs


def _resized(image: Rgb, size: Size) -> Rgb:
    """`transforms.resize_image`, with each axis's weights read off what it does to an identity."""
    values = image.astype(jnp.float32)
    for axis, length in enumerate(size):
        identity = np.eye(image.shape[axis], dtype=np.float32)
        weights = transforms.resize_image(identity, (len(identity), length))
        values = jnp.moveaxis(
            jnp.tensordot(values, weights, (axis, 0), precision="highest"), -1, axis
        )
    return jnp.rint(values).astype(jnp.uint8)


def _grey(image: Rgb) -> Shaped[Array, "h w"]:
    """OpenCV's luma, to the bit."""
    return ((image.astype(jnp.int32) @ jnp.array([9798, 19235, 3735]) + 2**14) >> 15).astype(
        jnp.uint8
    )
