"""A trained model. Each task's subclass adds the processing around its network."""

import dataclasses
import functools
import inspect
import numbers
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from depth_motion.data.pipeline import Example
from depth_motion.data.sources import Lens
from depth_motion.errors import UserError
from depth_motion.io import images
from depth_motion.io.camera import Camera
from depth_motion.io.images import Rgb
from depth_motion.ops.resize import Size

type Picture = np.ndarray | str | Path

_AXES_OF_ONE = {"intrinsics": 1, "depth": 2}  # Of what may come with each image of a batch.


def _refusal(wanted: str) -> Any:
    def refuse(self: "Predictor", *arguments: Any, **options: Any) -> None:
        raise UserError(f"This model gives {self.gives}, not {wanted}.")

    return refuse


@dataclasses.dataclass(frozen=True, repr=False)
class Predictor:
    """Made by `depth_motion.load`."""

    gives: ClassVar[str]

    config: ConfigDict
    step: int
    task: str
    units: str  # "metres", "relative" or "pixels".
    params: Any
    function: Callable[[Any, Example], Example]
    load_other: Callable[[str], "Predictor"]  # For a baseline that needs a second workdir.
    videos: Sequence[str] = ()  # That it was trained on.
    lenses: Sequence[Lens] = ()  # Likewise, where they are known.
    origin: str = ""  # Tells this checkpoint and its settings from any other.
    takes_flow: bool = False

    # What the manual shows is refused in words by a model of another kind.
    depth = inverse_depth = _refusal("depth from one image")
    motion = _refusal("depth and motion from video")
    disparity = _refusal("disparity from a stereo pair")
    right_view = synthesise = view_disparity = _refusal("the right view from the left")

    def __repr__(self) -> str:
        count = sum(np.size(x) for x in jax.tree.leaves(self.params))
        trained = f", {count:,} parameters at step {self.step:,}" if count else ""
        return f"<{self.config.method}: {self.gives}, units {self.units}{trained}>"

    def apply(self, params: Any, image: Any, **inputs: Any) -> Example:
        """The networks alone, as a pure function for `jax.grad` and `jax.jit`.

        Images are floats in 0-1, of [n, *size, 3]. docs/extending.md lists each task's `inputs`.
        """
        batch: Any = {key: jnp.asarray(x) for key, x in (inputs | {"image": image}).items()}
        for key in batch.keys() & {"image", "next_image"}:
            shape, dtype = batch[key].shape, batch[key].dtype
            if shape[1:] != (*self.size, 3) or not jnp.issubdtype(dtype, jnp.floating):
                raise UserError(
                    f"apply takes `{key}` as float[n, {self.size[0]}, {self.size[1]}, 3] in 0-1, "
                    f"not {dtype}{list(shape)}."
                )
            batch[key] *= 255
        try:
            return self.function(params, batch)
        except KeyError as missing:
            raise UserError(f"apply needs the input {missing} too.") from missing

    def offers(self, name: str) -> bool:
        """Whether that method of the list above answers."""
        return getattr(type(self), name) is not getattr(Predictor, name)

    def units_of(self, image: Picture, intrinsics: Any = None) -> str:
        """Of the prediction for this image."""
        return self.units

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

    def run_one(self, example: Example, only: str = "") -> Example:
        """The same for one example, which may be traced. `only` drops the other outputs' work."""
        batch = {key: value[None] for key, value in example.items()}
        function = functools.partial(_only, self.function, only) if only else self.function
        return {key: x[0] for key, x in jax.device_get(function(self.params, batch)).items()}


@functools.partial(jax.jit, static_argnums=(0, 1))
def _only(function: Callable[..., Example], key: str, params: Any, batch: Example) -> Example:
    return {key: function(params, batch)[key]}


def is_batch(pictures: Any) -> bool:
    """Whether it is a list of pictures, or an array of [n, h, w, c]. Nested lists are pixels."""
    if isinstance(pictures, list | tuple):
        return not any(isinstance(picture, list) for picture in pictures)
    return getattr(pictures, "ndim", 0) == 4


def over_batches[F: Callable[..., Any]](function: F) -> F:
    """Lets a function of one `image` take many. A list gives a list, and an array an array.

    `intrinsics` and a `depth` may be those of all the images, or be given for each.
    """
    signature = inspect.signature(function)

    @functools.wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        call = signature.bind(*arguments, **options)
        if not is_batch(pictures := call.arguments["image"]):
            return function(*arguments, **options)
        if not len(pictures):
            raise UserError("The batch holds no image.")
        own = {k: x for k, x in call.arguments.items() if _is_for_each(k, x)} | {"image": pictures}
        for key in (key for key, values in own.items() if len(values) != len(pictures)):
            raise UserError(f"There are {len(pictures)} images, but {len(own[key])} of {key}.")
        results = []
        # Each has its own bars and framing, and every one runs the same compiled program.
        for values in zip(*own.values(), strict=True):
            call.arguments.update(zip(own, values, strict=True))
            results.append(function(*call.args, **call.kwargs))
        if isinstance(pictures, list | tuple):
            return results
        return jax.tree.map(lambda *parts: np.stack(parts), *results)

    return cast(F, wrapper)


def _is_for_each(key: str, value: Any) -> bool:
    if key not in _AXES_OF_ONE:
        return False
    if isinstance(value, list | tuple):
        return not all(isinstance(x, numbers.Real) for x in value)
    return getattr(value, "ndim", 0) > _AXES_OF_ONE[key]


def read_together(*pictures: Picture) -> list[Rgb]:
    """Pictures of one scene. Deep ones share one scale. Those of an export are left alone."""
    if isinstance(pictures[0], jax.core.Tracer):
        return cast(list[Rgb], list(pictures))

    def pixels(picture: Picture) -> np.ndarray:
        if isinstance(picture, str | Path):
            return images.read_pixels(Path(picture))
        if is_batch(picture):
            raise UserError("This call takes single images, not a batch. Call it for each.")
        values = np.asarray(picture)
        return values if values.dtype == np.uint16 else images.as_rgb(values)

    return images.on_one_scale(list(map(pixels, pictures)))


def read(picture: Picture) -> Rgb:
    """A path or an array, as uint8 RGB."""
    return read_together(picture)[0]
