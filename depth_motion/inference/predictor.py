"""A trained model that takes images of any size."""

import dataclasses
import functools
import itertools
import operator
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from depth_motion import progress
from depth_motion.data import transforms
from depth_motion.data.pipeline import Example
from depth_motion.data.sources import Lens
from depth_motion.errors import UserError
from depth_motion.inference import pairs
from depth_motion.inference.framing import Framing
from depth_motion.inference.padding import padded
from depth_motion.io import camera_files, images
from depth_motion.io.bars import Bars, find_bars
from depth_motion.io.camera import Camera, check_intrinsics
from depth_motion.io.images import Map, Rgb
from depth_motion.methods.contract import Batch, Params, Task
from depth_motion.ops.resize import Size
from depth_motion.rendering import selection

Picture = np.ndarray | str | Path
Lenslike = Camera | Sequence[float] | str | Path | None  # Or what --intrinsics takes.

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
    lenses: Sequence[Lens] = ()  # Likewise, where they are known.
    origin: str = ""  # Tells this checkpoint and its settings from any other.

    def about(self) -> dict[str, Any]:
        """For the JSON file beside an output."""
        trial = {"trial": f"trained for only {self.step} steps"} if self.is_trial else {}
        return {"units": self.units, "step": self.step} | trial

    @property
    def is_trial(self) -> bool:
        """Whether it has trained too briefly for its results to mean much."""
        return 0 < self.step <= self.config.train.collapse_grace_steps

    @property
    def size(self) -> Size:
        """The height and width that the networks work at."""
        return self.config.data.height, self.config.data.width

    def depth(
        self, image: Picture, intrinsics: Lenslike = None, *, bars: Bars | None = None
    ) -> Map:
        """Depth at the image's own size, in `units_of` that image.

        `intrinsics` correct a model of metres for another lens. Black `bars` are found by default.
        """
        self.require("depth", "motion")
        framing, camera = self._framed(image := read(image), intrinsics, bars)
        depth = self._one("depth", framing.place(camera.undistort(image) if camera else image))
        return self._scale(framing, camera) / framing.enlarge(1 / depth)

    def units_of(
        self, image: Picture, intrinsics: Lenslike = None, *, bars: Bars | None = None
    ) -> str:
        """`units`, unless the model's metres do not carry over to this image's camera."""
        if self.units != "metres":
            return self.units
        framing, camera = self._framed(read(image), intrinsics, bars)
        scale = framing.metres_per_unit(camera and camera.intrinsics[0])
        return "relative" if scale is None else "metres"

    def motion(
        self,
        image: Picture,
        next_image: Picture,
        intrinsics: Lenslike = None,
        video: str = "",
        *,
        bars: Bars | None = None,
    ) -> Example:
        """Depth, camera motion, object motion and intrinsics of `image`, at its own size.

        `intrinsics` are (fx, fy, cx, cy) in pixels, for a model that was trained with given ones.
        `video` is the path of the training video whose camera took the frames, if one did.
        """
        self.require("motion")
        views = read_together(image, next_image)
        if views[0].shape != views[1].shape:
            raise UserError(f"The frames differ in shape: {views[0].shape} and {views[1].shape}.")
        if intrinsics is None and self.config.model.intrinsics == "given":
            intrinsics = self.trained_camera(views[0].shape)
        if (intrinsics is not None) != (self.config.model.intrinsics == "given"):
            need = "needs" if intrinsics is None else "learned its own, and takes no"
            raise UserError(f"This model {need} intrinsics (fx, fy, cx, cy).")
        framing, camera = self._framed(
            views[0], intrinsics, find_bars(views) if bars is None else bars
        )
        placed = (framing.place(camera.undistort(view) if camera else view) for view in views)
        example = dict(zip(("image", "next_image"), placed, strict=True))
        example["intrinsics"] = framing.to_network(
            np.float32(camera.intrinsics) if camera else framing.guess()
        )
        if (number := self._video_number(video)) is not None:
            example["video"] = np.array(number, np.int32)
        (result,), scale = self.run([example]), self._scale(framing, camera)
        step = result["next_from_current"].copy()
        step[:3, 3] *= scale
        return result | {
            "depth": scale / framing.enlarge(1 / result["depth"]),
            "next_from_current": step,
            "object_motion": framing.enlarge(scale * result["object_motion"]),
            "intrinsics": framing.to_picture(result["intrinsics"]),
        }

    def disparity(
        self, left: Picture, right: Picture, check: bool = True, name: str = ""
    ) -> Example:
        """The left view's "disparity" in pixels, and where it is "valid" rather than filled in.

        With `check`, a pair that is swapped, unrectified or beyond the range is refused by `name`.
        """
        self.require("disparity")
        name = name or ("the two images" if isinstance(left, np.ndarray) else f"{left} and {right}")
        left, right = read_together(left, right)
        example, shift = pairs.prepare(left, right, self.config.stereo.disparities, name, check)
        with _MATCHING:
            (result,) = self.run([example])
        return pairs.restore(result, left.shape, shift)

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
        disparity = self._one("disparity", transforms.resize_image(image, self.size))
        return cv2.resize(disparity * (width / self.size[1]), (width, height))

    def nearness(self, image: Picture) -> Float[np.ndarray, "low_h low_w"]:
        """Inverse depth, or a view-synthesis model's disparity, at about the network's own size."""
        self.require("view", "depth", "motion")
        image = read(image)
        if self.task == "view":
            return self._one("disparity", transforms.resize_image(image, self.size))
        framing, _ = self._framed(image, None, Bars())
        return framing.unpad(1 / self._one("depth", framing.place(image)))

    def trained_camera(self, size: Size) -> Camera | None:
        """The calibration that the footage was trained with, if it is for pictures of this size."""
        if self.config.data.name != "footage" or not self.config.data.intrinsics:
            return None
        camera = Camera.from_text(self.config.data.intrinsics, "the workdir")
        return camera if camera.size == size[:2] else None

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

    def _framed(
        self, image: Rgb, intrinsics: Lenslike, bars: Bars | None
    ) -> tuple[Framing, Camera | None]:
        camera = intrinsics if isinstance(intrinsics, Camera | None) else as_camera(intrinsics)
        if camera:
            camera.check(image.shape, "The image")
        bars = find_bars([image]) if bars is None else bars
        return Framing.of(image.shape, bars, self.size, self.lenses), camera

    def _scale(self, framing: Framing, camera: Camera | None) -> np.float32:
        if self.units != "metres":
            return np.float32(1)
        if (scale := framing.metres_per_unit(camera and camera.intrinsics[0])) is None:
            progress.notice(
                "This is not the camera that the model learned metres from, so depth is relative. "
                "Give its intrinsics, as a model that was trained with known ones can use them."
            )
        return np.float32(scale or 1)

    def _video_number(self, video: str) -> int | None:
        """Of the one training video whose name shares most of its end with this path."""

        def shared(name: str) -> int:
            ends = (Path(own).parts[::-1] for own in (name, video))
            return len(list(itertools.takewhile(bool, map(operator.eq, *ends))))

        counts = list(map(shared, self.videos))
        best = max(counts, default=0)
        return counts.index(best) if best and counts.count(best) == 1 else None

    def _one(self, key: str, small: Rgb) -> np.ndarray:
        return np.asarray(_only(self.function, key, self.params, {"image": small[None]}))[0]


def enlarge(result: Example, size: Size) -> Example:
    """Resizes the maps of a result."""
    result = result | {"depth": transforms.resize_depth(result["depth"], size)}
    if "object_motion" in result:
        result["object_motion"] = cv2.resize(result["object_motion"], size[::-1])
    return result


def as_camera(intrinsics: Sequence[float] | str | Path) -> Camera:
    """From (fx, fy, cx, cy), or from what --intrinsics takes."""
    if isinstance(intrinsics, str | Path):
        return camera_files.read_camera(str(intrinsics), "the intrinsics")
    return Camera(
        tuple(check_intrinsics(intrinsics, "this call").tolist()), source="the intrinsics"
    )


def read_together(*pictures: Picture) -> list[Rgb]:
    """Pictures of one scene. Deep ones share one scale."""

    def pixels(picture: Picture) -> np.ndarray:
        if isinstance(picture, str | Path):
            return images.read_pixels(Path(picture))
        values = np.asarray(picture)
        return values if values.dtype == np.uint16 else images.as_rgb(values)

    return images.on_one_scale(list(map(pixels, pictures)))


def read(picture: Picture) -> Rgb:
    """A path or an array, as uint8 RGB."""
    return read_together(picture)[0]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _only(
    function: Callable[[Params, Batch], Batch], key: str, params: Params, batch: Batch
) -> Array:
    """One output, so that the compiler drops the work behind the others."""
    return function(params, batch)[key]


_select = jax.jit(selection.select_bytes, static_argnums=3)
