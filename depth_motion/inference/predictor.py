"""A trained model that takes images of any size."""

import dataclasses
import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from depth_motion import methods, runtime, settings
from depth_motion.data import transforms
from depth_motion.data.pipeline import Example
from depth_motion.errors import UserError
from depth_motion.geometry import cameras
from depth_motion.inference import pairs
from depth_motion.inference.padding import padded
from depth_motion.io import calibration, checkpoints, files, images
from depth_motion.io.images import Map, Rgb
from depth_motion.methods.contract import Batch, Method, Params, Task
from depth_motion.ops.resize import Size
from depth_motion.rendering import selection

Picture = np.ndarray | str | Path

_MAY_OVERRIDE = ("eval.", "data.", "stereo.", "model.dtype", "model.matcher")
_FIXED_BY_TRAINING = ("data.height", "data.width", "data.crop")
_MATCHING = threading.Lock()  # A pair's cost volumes can take gibibytes.
_GIVES = {
    "depth": "depth from one image",
    "motion": "depth and motion from video",
    "disparity": "disparity from a stereo pair",
    "view": "the right view from the left",
}


@dataclasses.dataclass(frozen=True)
class Predictor:
    """Made by `depth_motion.load`."""

    config: ConfigDict
    step: int
    task: Task
    units: str  # "metres", "relative" or "pixels".
    params: Params
    function: Callable[[Params, Batch], Batch]
    videos: Sequence[str] = ()  # That it was trained on.

    @property
    def size(self) -> Size:
        """The height and width that the networks work at."""
        return self.config.data.height, self.config.data.width

    def depth(self, image: Picture) -> Map:
        """Depth at the image's own size."""
        self.require("depth", "motion")
        image = read(image)
        return transforms.resize_depth(self._one("depth", image), image.shape[:2])

    def motion(
        self,
        image: Picture,
        next_image: Picture,
        intrinsics: Sequence[float] | None = None,
        video: str = "",
    ) -> Example:
        """Depth, camera motion, object motion and intrinsics of `image`, at its own size.

        `intrinsics` are (fx, fy, cx, cy) in pixels, for a model that was trained with given ones.
        `video` names the training video whose camera took the frames, if one did.
        """
        self.require("motion")
        image, next_image = read(image), read(next_image)
        size = (image.shape[0], image.shape[1])
        if next_image.shape != image.shape:
            raise UserError(f"The frames differ in shape: {image.shape} and {next_image.shape}.")
        if (intrinsics is not None) != (self.config.model.intrinsics == "given"):
            need = "needs" if intrinsics is None else "learned its own, and takes no"
            raise UserError(f"This model {need} intrinsics (fx, fy, cx, cy).")
        camera = cameras.guess_intrinsics(size)
        if intrinsics is not None:
            camera = calibration.check_intrinsics(intrinsics, "this call")
        view = transforms.View(self.size)
        example = transforms.apply_view({"image": image, "intrinsics": camera}, view)
        example["next_image"] = transforms.resize_image(next_image, self.size)
        own = [i for i, name in enumerate(self.videos) if Path(name).name == Path(video).name]
        if len(own) == 1:
            example["video"] = np.int32(own[0])
        (result,) = self.run([example])
        result["intrinsics"] = cameras.resize_intrinsics(result["intrinsics"], self.size, size)
        return enlarge(result, size)

    def disparity(self, left: Picture, right: Picture, check: bool = True) -> Example:
        """The left view's "disparity" in pixels, and where it is "valid" rather than filled in.

        With `check`, a pair that is swapped, unrectified or beyond the range is refused.
        """
        self.require("disparity")
        name = "the two images" if isinstance(left, np.ndarray) else f"{left} and {right}"
        left, right = read(left), read(right)
        example = pairs.prepare(left, right, self.config.stereo.disparities, name, check)
        with _MATCHING:
            (result,) = self.run([example])
        return {key: value[: left.shape[0], : left.shape[1]] for key, value in result.items()}

    def right_view(self, image: Picture, *controls: float, **options: Any) -> Rgb:
        """The other eye's view at the image's own size. `synthesise` has the controls."""
        return self.synthesise(image, *controls, **options)["right"]

    def synthesise(
        self,
        image: Picture,
        gain: float = 1.0,
        on_screen: float = 0.0,
        *,
        as_crop: bool = False,
        pad: bool = True,
    ) -> Example:
        """The "right" view, by default at the trained baseline, and the left one's "disparity".

        A disparity d, in the network's pixels, is drawn as gain * (d - on_screen). With `as_crop`,
        the image is one of the crops that the network trained on. Without `pad`, each size is
        compiled anew, which suits video.
        """
        self.require("view")
        image = read(image)
        small = image if as_crop else transforms.resize_image(image, self.size)
        (height, width), scale = image.shape[:2], image.shape[1] / small.shape[1]
        result = self.function(self.params, {"image": small[None]})
        shifts = gain * (np.asarray(result["shifts"])[0] - on_screen) * scale
        shifts = shifts.clip(-width, width).astype(np.float32)
        image, filled = padded(image, pad)
        quarter = image.shape[1] // 4  # Two choices of reach, so few compilations.
        reach = quarter if np.abs(shifts).max() <= quarter else image.shape[1]
        right = _select(image, result["probabilities"], shifts, reach, filled)
        return {
            "disparity": cv2.resize(np.asarray(result["disparity"])[0] * scale, (width, height)),
            "right": np.asarray(right)[:height, :width],
        }

    def view_disparity(self, image: Picture) -> Map:
        """A view-synthesis model's expected disparity, in the image's own pixels."""
        self.require("view")
        height, width = (image := read(image)).shape[:2]
        return cv2.resize(self.nearness(image) * (width / self.size[1]), (width, height))

    def nearness(self, image: Picture) -> Float[np.ndarray, "low_h low_w"]:
        """Inverse depth, or a view-synthesis model's disparity, at the network's own size."""
        self.require("view", "depth", "motion")
        if self.task == "view":
            return self._one("disparity", read(image))
        return 1 / self._one("depth", read(image))

    def run(self, examples: Sequence[Example], batch_size: int = 1) -> list[Example]:
        """Predicts at the networks' size. The batch is padded, so that one shape is compiled."""
        filled = [*examples, *[examples[-1]] * (batch_size - len(examples))]
        batch = jax.tree.map(lambda *values: np.stack(values), *filled)
        results = jax.device_get(self.function(self.params, batch))
        return [{key: value[i] for key, value in results.items()} for i in range(len(examples))]

    def require(self, *tasks: Task) -> None:
        """Refuses a job that this kind of model cannot do."""
        if self.task not in tasks:
            raise UserError(f"This model gives {_GIVES[self.task]}, not {_GIVES[tasks[0]]}.")

    def _one(self, key: str, image: Rgb) -> np.ndarray:
        small = transforms.resize_image(image, self.size)
        return np.asarray(_only(self.function, key, self.params, {"image": small[None]}))[0]


def load(source: str | Path | ConfigDict, overrides: Mapping[str, Any] | None = None) -> Predictor:
    """Opens a workdir's latest checkpoint, or the config of a baseline that needs no training.

    `overrides` change config values by dotted key.
    """
    runtime.prepare()
    if isinstance(source, ConfigDict):
        return from_checkpoint({"config": source.to_dict(), "step": 0, "videos": []}, {}, overrides)
    return from_checkpoint(*checkpoints.read_model(files.location(source)), overrides)


def from_checkpoint(
    record: checkpoints.Record, params: Params, overrides: Mapping[str, Any] | None
) -> Predictor:
    """`load`, for a checkpoint that has been read."""
    overrides = overrides or {}
    trained = settings.from_json(record["config"])
    config = settings.override(trained, overrides)
    fixed = list(_FIXED_BY_TRAINING)
    if trained.data.get("relative") and not config.data.relative:  # It never learned metres.
        fixed.append("data.relative")
    for key in overrides:
        if not key.startswith(_MAY_OVERRIDE) or key in fixed:
            raise UserError(f"config.{key} is fixed by training and cannot be changed here.")
    settings.check(config)
    model = methods.build_model(config)
    if isinstance(model, Method) and not params:
        raise UserError(f"{config.method} has to be trained. Train it, then pass its --workdir.")
    params = jax.device_put(params)
    function = jax.jit(model.predict) if model.traceable else model.predict
    params = jax.jit(model.precompute)(params) if model.precompute else params
    step, videos = record["step"], record["videos"]
    return Predictor(config, step, model.task, model.units, params, function, videos)


def enlarge(result: Example, size: Size) -> Example:
    """Resizes the maps of a result."""
    result = result | {"depth": transforms.resize_depth(result["depth"], size)}
    if "object_motion" in result:
        result["object_motion"] = cv2.resize(result["object_motion"], size[::-1])
    return result


def read(picture: Picture) -> Rgb:
    """A path or an array, as uint8 RGB."""
    if isinstance(picture, str | Path):
        return images.read_image(Path(picture))
    return images.as_rgb(np.asarray(picture))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _only(
    function: Callable[[Params, Batch], Batch], key: str, params: Params, batch: Batch
) -> Array:
    """One output, so that the compiler drops the work behind the others."""
    return function(params, batch)[key]


_select = jax.jit(selection.select_bytes, static_argnums=3)
