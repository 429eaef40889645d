"""Reading video: upright, progressive, 8-bit RGB with square pixels, on a clock that advances."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from etils import epy

from depth_motion.errors import Unreadable
from depth_motion.io import files
from depth_motion.io.images import Rgb, as_rgb, check_size
from depth_motion.io.levels import common_levels

with epy.lazy_imports():
    import av
    from av import filter as av_filter
    from av.video import reformatter as av_reformatter

UNSPECIFIED, HDR_TRANSFERS = 2, (16, 18)  # FFmpeg's codes; the last are PQ and HLG.
# FFmpeg also makes "video" of a picture, a text or a playlist.
_NOT_VIDEO = ("_pipe", "image2", "tty", "bin", "adf", "idf", "concat", "hls", "dash")
_DEINTERLACE = ("bwdif", "mode=send_frame:deint=interlaced")
_TONE_MAP = ("scale", "out_transfer=bt709:out_primaries=bt709:intent=perceptual")


def read_video(path: Path, damaged: set[int] | None = None) -> Iterator[tuple[Rgb, float]]:
    """Yields each frame with its time in seconds.

    From a lost or corrupt packet up to the next key frame, frames' numbers go into `damaged`.
    """
    with opened(path) as (container, stream):
        period, count, time = 1 / float(stream.guessed_rate or 25), 0, 0.0
        frames = _decoded(container, stream, set() if damaged is None else damaged)
        clock = _clock(period, by_decoding=container.format.name == "avi")
        for image, frame in _pictures(stream, frames):
            count, time = count + 1, clock(frame)
            yield image, time
        if _is_cut_short(stream, count, time, period):
            raise Unreadable(f"{path} is cut short after {count} frames.")


def sample(path: Path, count: int) -> Iterator[Rgb]:
    """The first frame, then frames from all over the video, as far as they can be read.

    They are not tone-mapped, for which FFmpeg takes seconds to build its tables.
    """
    with contextlib.suppress(Unreadable), opened(path) as (container, stream):
        for number in range(count):
            if number:
                container.seek(
                    (container.start_time or 0) + (container.duration or 0) * number // count
                )
            # A few frames on, since a short clip may have no key frame after its fade-in.
            frames = list(itertools.islice(_decoded(container, stream, set()), 1 + 2 * number))
            yield from (image for image, _ in _pictures(stream, iter(frames[-1:]), tone_map=False))


def count_frames(path: Path) -> int | None:
    """As the header has it, for a progress bar."""
    with opened(path) as (container, stream):
        estimate = (container.duration or 0) / 1e6 * (stream.guessed_rate or 0)
        return stream.frames or round(estimate) or None


def holds_video(path: Path) -> bool | None:
    """None if FFmpeg cannot open the file."""
    with contextlib.suppress(Unreadable), _container(path) as container:
        return not container.format.name.endswith(_NOT_VIDEO) and bool(_film(container))
    return None


@contextlib.contextmanager
def opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """The container and the stream of its film."""
    with _container(path) as container:
        if not (stream := _film(container)):
            raise Unreadable(f"{path} holds no video.")
        check_size(stream.codec_context.height, stream.codec_context.width, path)
        stream.codec_context.thread_type = "AUTO"
        yield container, stream


def converter(**fixed: Any) -> Callable[..., Any]:
    """Keeps FFmpeg's tables from one frame to the next."""
    reformatter = av_reformatter.VideoReformatter()
    return lambda frame, **options: reformatter.reformat(frame, **fixed, **options)


@contextlib.contextmanager
def _container(path: Path) -> Iterator[Any]:
    alone = {"protocol_whitelist": "none"}  # A playlist may not open other files or addresses.
    with (
        files.reading(path, av.FFmpegError),
        path.open("rb") as file,
        av.open(file, "r", container_options=alone) as container,
    ):
        yield container


def _film(container: Any) -> Any:
    """Not cover art, which may be an attachment or a track of one picture, nor a small preview."""

    def rank(stream: Any) -> tuple[bool, int]:
        codec, seconds = stream.codec_context, _end(stream)
        is_long = seconds > (container.duration or 0) / 2e6 if seconds else codec.name != "mjpeg"
        return is_long and stream.frames != 1, codec.width * codec.height

    streams = [own for own in container.streams.video if own.codec_context]
    films = [own for own in streams if not own.disposition & type(own.disposition).attached_pic]
    return max(films, key=rank, default=None)


def _decoded(container: Any, stream: Any, damaged: set[int]) -> Iterator[Any]:
    bad_times, is_damaged, count = set(), False, 0
    for packet in container.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            frames, is_damaged = [], True
        if packet.is_corrupt and packet.pts is not None:
            bad_times.add(packet.pts)
        for frame in frames:
            is_damaged &= not frame.key_frame
            is_damaged |= frame.is_corrupt or frame.pts in bad_times
            damaged.update([count] * is_damaged)
            count += 1
            yield frame


def _pictures(
    stream: Any, frames: Iterator[Any], tone_map: bool = True
) -> Iterator[tuple[Rgb, Any]]:
    if (first := next(frames, None)) is None:
        return
    # Players take an untagged picture for BT.709 if it is high definition; FFmpeg does not.
    is_untagged_hd = first.colorspace == UNSPECIFIED and min(first.height, first.width) > 576
    convert = converter(format="rgb24", src_colorspace="ITU709" if is_untagged_hd else None)
    aspect, upright = float(stream.sample_aspect_ratio or 1), _uprighting(first)
    levels = common_levels([first.to_ndarray()]) if first.format.name.startswith("gray16") else None
    frames = itertools.chain([first], frames)
    if first.interlaced_frame or stream.codec_context.field_order > 1:
        frames = _filtered(stream, frames, _DEINTERLACE)
    if tone_map and first.color_trc in HDR_TRANSFERS:
        frames = _filtered(stream, frames, _TONE_MAP, ("format", "rgb24"))
    for frame in frames:
        # Pixels are made square by enlarging, so that no detail is lost.
        width, height = round(frame.width * max(aspect, 1)), round(frame.height / min(aspect, 1))
        if levels:
            grey = frame.reformat(width, height).to_ndarray()
            image = as_rgb(levels.apply(grey))
        else:
            image = convert(frame, width=width, height=height).to_ndarray()
        yield np.ascontiguousarray(upright(image)), frame


def _filtered(stream: Any, frames: Iterator[Any], *filters: tuple[str, str]) -> Iterator[Any]:
    first, graph = next(frames), av_filter.Graph()
    source = graph.add_buffer(first, time_base=stream.time_base)
    graph.link_nodes(source, *(graph.add(*own) for own in filters), graph.add("buffersink"))
    graph.configure()
    for frame in itertools.chain([first], frames, [None]):
        graph.vpush(frame)
        with contextlib.suppress(av.BlockingIOError, av.EOFError):
            while True:
                yield graph.vpull()


def _uprighting(frame: Any) -> Callable[[Rgb], Rgb]:
    """The display matrix takes (x, y) to (a x + c y, b x + d y): a turn, a mirror, or both."""
    stored = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = np.frombuffer(stored, np.int32)[:5].tolist() if stored else (1, 0, 0, 0, 1)
    if abs(b) > abs(a):
        return lambda image: image.swapaxes(0, 1)[:: 1 if b > 0 else -1, :: 1 if c > 0 else -1]
    return lambda image: image[:: 1 if d >= 0 else -1, :: 1 if a >= 0 else -1]


def _clock(period: float, by_decoding: bool) -> Callable[[Any], float]:
    """Where stamps are missing or step back, time goes on by one period.

    AVI has no times of presentation, and FFmpeg's guesses for them are out of order.
    """
    last, offset = None, 0.0

    def time(frame: Any) -> float:
        nonlocal last, offset
        stamp = frame.dts if by_decoding else frame.pts
        seconds = None if stamp is None else float(stamp * frame.time_base) + offset
        following = 0.0 if last is None else last + period
        if seconds is None:
            seconds = following
        elif (last is None and by_decoding) or (last is not None and seconds < last + 1e-4):
            seconds, offset = following, offset + following - seconds
        last = seconds
        return seconds

    return time


def _end(stream: Any) -> float:
    if tag := stream.metadata.get("DURATION"):  # Matroska lists no frames, only this.
        return sum(float(part) * 60**power for power, part in enumerate(tag.split(":")[::-1]))
    return float(((stream.start_time or 0) + (stream.duration or 0)) * (stream.time_base or 0))


def _is_cut_short(stream: Any, count: int, last_time: float, period: float) -> bool:
    # Neither sign is enough alone: trimmed files list frames that they never show, and a last
    # frame may be held for long.
    is_tagged = "DURATION" in stream.metadata
    early = last_time < _end(stream) - (max(3 * period, 1) if is_tagged else 3 * period)
    return count == 0 or (early and (is_tagged or count < stream.frames))
