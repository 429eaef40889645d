"""Where one input's outputs go: files beside each other for an image, or videos for a clip."""

import contextlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from depth_motion.errors import UserError
from depth_motion.inference.inputs import Item
from depth_motion.io import arrays, images, video
from depth_motion.io.images import Rgb

Facts = dict[str, Any]  # For the JSON file beside the outputs.


class Destination:
    """A folder to write to, in which no input may be replaced."""

    def __init__(self, folder: Path, inputs: Iterable[Path]) -> None:
        self._folder, self._inputs = folder, {_identity(path) for path in inputs if path.exists()}

    def path(self, name: str) -> Path:
        """Where to write a file, whose folder then exists."""
        path = self._folder / name
        if path.is_file() and _identity(path) in self._inputs:
            raise UserError(f"{path} is an input. Choose another --output folder.")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def _identity(path: Path) -> tuple[int, int]:
    """The same for every name of a file, whatever the links or the letters' case."""
    status = path.stat()
    return status.st_dev, status.st_ino


class Sink(contextlib.ExitStack):
    """Videos get their names only if this is left without an error."""

    def __init__(self, item: Item, destination: Destination, every_frame: bool) -> None:
        super().__init__()
        self._item, self._destination, self._every_frame = item, destination, every_frame
        self._videos: dict[str, Callable[[Rgb, float], None]] = {}

    def whole(self, ending: str) -> Path:
        """The path of a file about the whole input."""
        return self._destination.path(self._item.stem + ending)

    def of_frame(self, index: int, ending: str) -> Path | None:
        """The path of a file about one frame, if such files are wanted."""
        if not self._item.is_clip:
            return self.whole(ending)
        return self.whole(f"_frames/{index:06d}{ending}") if self._every_frame else None

    def store(self, suffix: str, values: Float[np.ndarray, "h w *c"], index: int = 0) -> None:
        """Writes a frame's numbers, if such files are wanted."""
        if path := self.of_frame(index, f"{suffix}.npy"):
            arrays.write_npy(path, np.asarray(values, np.float32))

    def show(
        self,
        suffix: str,
        picture: Rgb,
        index: int = 0,
        time: float = 0,
        packing: video.Packing | None = None,
    ) -> None:
        """Writes a picture, or adds it to its video. One with a packing keeps the input's sound."""
        if path := self.of_frame(index, f"{suffix}.png"):
            images.write_image(path, picture)
        if not self._item.is_clip:
            return
        if suffix not in self._videos:
            like = self._item.path if packing and self._item.is_video else None
            path = self.whole(suffix + (video.suffix_for_copy(like) if like else ".mp4"))
            self._videos[suffix] = self.enter_context(video.write_video(path, like, packing))
        self._videos[suffix](picture, time)
