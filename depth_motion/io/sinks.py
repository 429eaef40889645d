"""Where one input's outputs go: files beside each other for an image, or videos for a clip."""

import contextlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from jaxtyping import Float

from depth_motion.io import arrays, encoding, images
from depth_motion.io.images import Rgb
from depth_motion.io.inputs import Item
from depth_motion.io.media import Frame


def video_suffix(item: Item, keeps_sound: bool) -> str:
    """Of a clip's output."""
    return encoding.suffix_for_copy(item.path) if keeps_sound and item.is_video else ".mp4"


class Sink(contextlib.ExitStack):
    """Leaving it completes the videos."""

    def __init__(self, item: Item, folder: Path, every_frame: bool) -> None:
        super().__init__()
        self._item, self._folder, self._every_frame = item, folder, every_frame
        self._videos: dict[str, Callable[[Rgb, float], None]] = {}
        self.times: dict[str, float] = {}  # Of the frames so far, by name.

    def whole(self, ending: str) -> Path:
        """The path of a file about the whole input."""
        return self._folder / (self._item.stem + ending)

    def of_frame(self, frame: Frame, ending: str) -> Path | None:
        """The path of a file about one frame, if such files are wanted."""
        if not self._item.is_clip:
            return self.whole(ending)
        self.times[frame.name] = frame.time
        if not self._every_frame:
            return None
        self.whole("_frames").mkdir(exist_ok=True)
        return self.whole("_frames") / (frame.name + ending)

    def store(self, suffix: str, values: Float[np.ndarray, "h w *c"], frame: Frame) -> None:
        """Writes a frame's numbers, if such files are wanted."""
        if path := self.of_frame(frame, f"{suffix}.npy"):
            arrays.write_npy(path, np.asarray(values, np.float32))

    def show(
        self, suffix: str, picture: Rgb, frame: Frame, packing: encoding.Packing | None = None
    ) -> None:
        """Writes a picture, or adds it to its video. One with a packing keeps the input's sound."""
        item = self._item
        if path := self.of_frame(frame, f"{suffix}.png"):
            images.write_image(path, picture)
        if not item.is_clip:
            return
        if suffix not in self._videos:
            like = item.path if packing and item.is_video else None
            path = self.whole(suffix + video_suffix(item, bool(packing)))
            self._videos[suffix] = self.enter_context(encoding.write_video(path, like, packing))
        # Times from names may count from 1970.
        start = 0 if item.is_video else next(iter(self.times.values()))
        self._videos[suffix](images.as_rgb(picture), frame.time - start)
