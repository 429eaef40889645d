"""Video files, streamed one frame at a time."""

import contextlib
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from depth_motion.errors import UserError
from depth_motion.io import files
from depth_motion.io.images import Rgb, check_size

SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".avi", ".webm", ".mpg", ".mpeg", ".mts")
_TIME_BASE = Fraction(1, 90_000)
_BT709, _UNSPECIFIED, _LIMITED_RANGE = 1, 2, 1  # FFmpeg's codes.


class Packing(NamedTuple):
    """What a player needs to know about a frame's layout."""

    stereo_mode: str = ""  # Matroska's.
    frame_packing: int = 0  # H.264's.
    full_colour: bool = False  # Subsampled colour would leak from one eye to the other.


def read_video(path: Path) -> Iterator[tuple[Rgb, float]]:
    """Yields each frame, upright, with its time in seconds."""
    with _opened(path) as (container, stream):
        stream.codec_context.thread_type = "AUTO"
        period, count, time = 1 / float(stream.guessed_rate or 25), 0, 0.0
        # Players take an untagged picture for BT.709 if it is high definition; FFmpeg does not.
        codec = stream.codec_context
        is_untagged_hd = codec.colorspace == _UNSPECIFIED and min(codec.height, codec.width) > 576
        convert = _converter(format="rgb24", src_colorspace="ITU709" if is_untagged_hd else None)
        for count, frame in enumerate(container.decode(stream), start=1):
            if frame.is_corrupt:
                raise UserError(f"Frame {count - 1} of {path} is corrupt.")
            image = np.rot90(convert(frame).to_ndarray(), round(frame.rotation / 90))
            time = (count - 1) * period if frame.pts is None else frame.time
            yield np.ascontiguousarray(image), time
        if _is_cut_short(stream, count, time, period):
            raise UserError(f"{path} is cut short after {count} frames.")


def _is_cut_short(stream: Any, count: int, last_time: float, period: float) -> bool:
    # Neither sign is enough alone: trimmed files list frames that they never show, and a last
    # frame may be held for long.
    end = float(((stream.start_time or 0) + (stream.duration or 0)) * (stream.time_base or 0))
    if tag := stream.metadata.get("DURATION"):  # Matroska lists no frames, only this.
        end = sum(float(part) * 60**power for power, part in enumerate(tag.split(":")[::-1]))
    early = last_time < end - (max(3 * period, 1) if tag else 3 * period)
    return count == 0 or (early and bool(tag or count < stream.frames))


def count_frames(path: Path) -> int | None:
    """As the header has it, for a progress bar."""
    with _opened(path) as (container, stream):
        estimate = (container.duration or 0) / 1e6 * (stream.guessed_rate or 0)
        return stream.frames or round(estimate) or None


def suffix_for_copy(path: Path) -> str:
    """Of a container that holds H.264 beside whatever sound this file has."""
    return path.suffix.lower() if path.suffix.lower() in (".mp4", ".mov") else ".mkv"


@contextlib.contextmanager
def write_video(
    path: Path, like: Path | None = None, packing: Packing | None = None
) -> Iterator[Callable[[Rgb, float], None]]:
    """Yields a function that adds a frame at a time in seconds to an H.264 file.

    The sound, the frame rate, the colours' meaning and the pixels' shape come from `like`.
    """
    import av

    packing = packing or Packing()
    with contextlib.ExitStack() as stack:
        partial = stack.enter_context(files.replacing(path.absolute()))
        container = stack.enter_context(av.open(str(partial), "w"))
        source = stack.enter_context(av.open(str(like.absolute()))) if like else None
        stream = _add_h264(container, source.streams.video[0] if source else None, packing)
        copy_sound = _sound_copier(source, container)
        codec = stream.codec_context
        convert = _converter(dst_colorspace="ITU709", dst_color_range="MPEG")

        def add(image: Rgb, time: float) -> None:
            if not codec.is_open:
                codec.height, codec.width = image.shape[:2]
                # Subsampled colour, which players prefer, needs even sides.
                full = packing.full_colour or codec.height % 2 or codec.width % 2
                codec.pix_fmt = "yuv444p" if full else "yuv420p"
            frame = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(image), format="rgb24")
            frame = convert(frame, format=codec.pix_fmt)
            frame.pts, frame.time_base = round(time / _TIME_BASE), _TIME_BASE
            container.mux(stream.encode(frame))
            copy_sound(time)

        yield add
        container.mux(stream.encode())
        copy_sound(np.inf)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    import av

    with files.reading(path, av.FFmpegError), path.open("rb") as file, av.open(file) as container:
        if not container.streams.video:
            raise UserError(f"{path} holds no video.")
        stream = container.streams.video[0]
        check_size(stream.codec_context.height, stream.codec_context.width, path)
        yield container, stream


def _converter(**fixed: Any) -> Callable[..., Any]:
    """Keeps FFmpeg's tables from one frame to the next."""
    from av.video.reformatter import VideoReformatter

    reformatter = VideoReformatter()
    return lambda frame, **options: reformatter.reformat(frame, **fixed, **options)


def _add_h264(container: Any, source: Any, packing: Packing) -> Any:
    options = {"crf": "18", "preset": "superfast"}
    if packing.frame_packing:
        options["x264-params"] = f"frame-packing={packing.frame_packing}"
    stream = container.add_stream("libx264", source and source.guessed_rate, options=options)
    codec = stream.codec_context
    stream.time_base = codec.time_base = _TIME_BASE
    codec.colorspace, codec.color_range, codec.thread_type = _BT709, _LIMITED_RANGE, "AUTO"
    for name in ("color_primaries", "color_trc"):
        code = getattr(source.codec_context, name) if source else _UNSPECIFIED
        setattr(codec, name, _BT709 if code == _UNSPECIFIED else code)
    if source and source.sample_aspect_ratio:
        codec.sample_aspect_ratio = source.sample_aspect_ratio
    if packing.stereo_mode:
        stream.metadata["stereo_mode"] = packing.stereo_mode
    return stream


def _sound_copier(source: Any, container: Any) -> Callable[[float], None]:
    """A function that copies the sound, without decoding it, up to a time."""
    # A phone's spatial track has no codec that FFmpeg knows, and a plain one lies beside it.
    tracks = [track for track in source.streams.audio if track.codec_context] if source else []
    copies = {track.index: container.add_stream_from_template(track) for track in tracks}
    for track in tracks:
        copies[track.index].metadata.update(track.metadata)
    packets = (p for p in source.demux(tracks) if p.dts is not None) if tracks else iter(())
    reached = -np.inf

    def copy(until: float) -> None:
        nonlocal reached
        while reached <= until and (packet := next(packets, None)) is not None:
            reached = float(packet.dts * packet.time_base)
            packet.stream = copies[packet.stream.index]
            container.mux(packet)

    return copy
