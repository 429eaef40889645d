"""A trained model that takes images of any size."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict

from depth_motion import methods, runtime, settings
from depth_motion.data import transforms
from depth_motion.data.pipeline import Example
from depth_motion.errors import UserError
from depth_motion.geometry import cameras
from depth_motion.io import calibration, checkpoints, images
from depth_motion.methods.contract import Batch, Params
from depth_motion.ops.resize import Size

Picture = np.ndarray | str | Path


@dataclasses.dataclass(frozen=True)
class Predictor:
    """Made by `depth_motion.load`."""

    config: ConfigDict
    step: int
    units: str  # "metres" or "relative".
    params: Params
    function: Callable[[Params, Batch], Batch]

    @property
    def size(self) -> Size:
        """The height and width that the networks work at."""
        return self.config.data.height, self.config.data.width

    def depth(self, image: Picture) -> Float[np.ndarray, "h w"]:
        """Depth at the image's own size."""
        image = _read(image)
        (result,) = self.run([{"image": transforms.resize_image(image, self.size)}])
        return enlarge(result, image.shape[:2])["depth"]

    def motion(
        self, image: Picture, next_image: Picture, intrinsics: Sequence[float] | None = None
    ) -> Example:
        """Depth, camera motion, object motion and intrinsics of `image`, at its own size.

        `intrinsics` are (fx, fy, cx, cy) in pixels, for a model that was trained with given ones.
        """
        image, next_image = _read(image), _read(next_image)
        size = (image.shape[0], image.shape[1])
        if next_image.shape != image.shape:
            raise UserError(f"The frames differ in shape: {image.shape} and {next_image.shape}.")
        if (intrinsics is not None) != (self.config.model.intrinsics == "given"):
            need = "needs" if intrinsics is None else "learned its own, and takes no"
            raise UserError(f"This model {need} intrinsics (fx, fy, cx, cy).")
        camera = cameras.guess_intrinsics(size)
        if intrinsics is not None:
            camera = calibration.check_intrinsics(np.array(intrinsics, float), "this call")
        view = transforms.View(self.size)
        example = transforms.apply_view({"image": image, "intrinsics": camera}, view)
        (result,) = self.run(
            [example | {"next_image": transforms.resize_image(next_image, self.size)}]
        )
        result["intrinsics"] = cameras.resize_intrinsics(result["intrinsics"], self.size, size)
        return enlarge(result, size)

    def run(self, examples: Sequence[Example], batch_size: int = 1) -> list[Example]:
        """Predicts at the networks' size. The batch is padded, so that one shape is compiled."""
        padded = [*examples, *[examples[-1]] * (batch_size - len(examples))]
        batch = jax.tree.map(lambda *values: np.stack(values), *padded)
        results = jax.device_get(self.function(self.params, batch))
        return [{key: value[i] for key, value in results.items()} for i in range(len(examples))]


def load(workdir: str | Path, overrides: Mapping[str, Any] | None = None) -> Predictor:
    """Opens a workdir's latest checkpoint. `overrides` change config values by dotted key."""
    runtime.prepare()
    record, params = checkpoints.read_model(Path(workdir))
    overrides = overrides or {}
    config = settings.override(settings.from_json(record["config"]), overrides)
    free = ("eval.", "data.", "model.dtype")
    for key in overrides:
        if not key.startswith(free) or key in ("data.height", "data.width"):
            raise UserError(f"config.{key} is fixed by training and cannot be changed here.")
    settings.check(config)
    method = methods.build(config)
    function = jax.jit(method.predict)
    return Predictor(config, record["step"], method.units, jax.device_put(params), function)


def enlarge(result: Example, size: Size) -> Example:
    """Resizes the maps of a result."""
    result = result | {"depth": transforms.resize_depth(result["depth"], size)}
    if "object_motion" in result:
        result["object_motion"] = cv2.resize(result["object_motion"], size[::-1])
    return result


def _read(picture: Picture) -> images.Rgb:
    if isinstance(picture, str | Path):
        return images.read_image(Path(picture))
    return images.as_rgb(np.asarray(picture))
