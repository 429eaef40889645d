"""Video files, streamed one frame at a time."""

import contextlib
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np

from depth_motion.errors import UserError
from depth_motion.io import files
from depth_motion.io.images import Rgb, check_size

SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".avi", ".webm", ".mpg", ".mpeg", ".mts")
_TIME_BASE = Fraction(1, 90_000)


def read_video(path: Path) -> Iterator[tuple[Rgb, float]]:
    """Yields each frame, upright, with its time in seconds."""
    import av

    with files.reading(path, av.FFmpegError), av.open(str(path)) as container:
        if not container.streams.video:
            raise UserError(f"{path} holds no video.")
        stream = container.streams.video[0]
        check_size(stream.codec_context.height, stream.codec_context.width, path)
        stream.codec_context.thread_type = "AUTO"
        period, count, time = 1 / float(stream.guessed_rate or 25), 0, 0.0
        for count, frame in enumerate(container.decode(stream), start=1):
            image = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
            time = (count - 1) * period if frame.pts is None else frame.time
            yield np.ascontiguousarray(image), time
        # Neither sign is enough alone: trimmed files list frames that they never show, and a
        # last frame may be held for long.
        end = float(((stream.start_time or 0) + (stream.duration or 0)) * (stream.time_base or 0))
        if count == 0 or (count < stream.frames and time < end - 3 * period):
            raise UserError(f"{path} is cut short after {count} frames.")


@contextlib.contextmanager
def write_video(path: Path) -> Iterator[Callable[[Rgb, float], None]]:
    """Yields a function that adds a frame at a time in seconds to an H.264 file."""
    import av

    with files.replacing(path) as partial, av.open(str(partial), "w") as container:
        stream = container.add_stream("libx264", options={"crf": "18", "preset": "veryfast"})
        codec = stream.codec_context
        stream.time_base = codec.time_base = _TIME_BASE

        def add(image: Rgb, time: float) -> None:
            if not codec.is_open:
                codec.height, codec.width = image.shape[:2]
                # Subsampled colour, which players prefer, needs even sides.
                codec.pix_fmt = "yuv444p" if codec.height % 2 or codec.width % 2 else "yuv420p"
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts, frame.time_base = round(time / _TIME_BASE), _TIME_BASE
            container.mux(stream.encode(frame))

        yield add
        container.mux(stream.encode())
