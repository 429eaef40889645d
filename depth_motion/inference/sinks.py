"""Where one input's outputs go: files beside each other for an image, or videos for a clip."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from depth_motion.io import files, images, video
from depth_motion.io.images import Rgb

Facts = dict[str, Any]  # For the JSON file beside the outputs.


@dataclasses.dataclass(frozen=True)
class Item:
    """An image, a video, or a folder of frames that is taken as a video."""

    path: Path
    stem: str  # Starts the name of each of its outputs.

    @property
    def is_video(self) -> bool:
        """Whether it is a video file."""
        return self.path.suffix.lower() in video.SUFFIXES and not self.path.is_dir()

    @property
    def is_clip(self) -> bool:
        """Whether it has frames."""
        return self.is_video or self.path.is_dir()

    def frames(self) -> Iterator[tuple[Rgb, float]]:
        """Each with its time in seconds. Those of a folder are a tenth of a second apart."""
        if not self.is_clip:
            return iter([(images.read_image(self.path), 0.0)])
        if self.is_video:
            frames, count = video.read_video(self.path), video.count_frames(self.path)
        else:
            paths = files.list_files(self.path, images.SUFFIXES)
            frames, count = (
                ((images.read_image(p), n / 10) for n, p in enumerate(paths)),
                len(paths),
            )
        return iter(tqdm(frames, self.path.name, count, unit=" frames", disable=None))


class Sink(contextlib.ExitStack):
    """Videos get their names only if this is left without an error."""

    def __init__(self, item: Item, folder: Path, every_frame: bool) -> None:
        super().__init__()
        self._item, self._folder, self._every_frame = item, folder, every_frame
        self._videos: dict[str, Callable[[Rgb, float], None]] = {}

    def whole(self, ending: str) -> Path:
        """The path of a file about the whole input."""
        self._folder.mkdir(parents=True, exist_ok=True)
        return self._folder / f"{self._item.stem}{ending}"

    def of_frame(self, index: int, ending: str) -> Path | None:
        """The path of a file about one frame, if such files are wanted."""
        if not self._item.is_clip:
            return self.whole(ending)
        if not self._every_frame:
            return None
        self.whole("_frames").mkdir(exist_ok=True)
        return self.whole("_frames") / f"{index:06d}{ending}"

    def store(self, suffix: str, values: np.ndarray, index: int = 0) -> None:
        """Writes a frame's numbers, if such files are wanted."""
        if path := self.of_frame(index, f"{suffix}.npy"):
            files.write_array(path, values.astype(np.float32))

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
