"""Writing video, one frame at a time."""

import collections
import contextlib
import io
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from etils import epy

from depth_motion.io import files, video
from depth_motion.io.images import Rgb

with epy.lazy_imports():
    import av

_TIME_BASE = Fraction(1, 90_000)
_BT709, _LIMITED_RANGE = 1, 1  # FFmpeg's codes.


class Packing(NamedTuple):
    """What a player needs to know about a frame's layout."""

    stereo_mode: str = ""  # Matroska's.
    frame_packing: int = 0  # H.264's.
    full_colour: bool = False  # Subsampled colour would leak from one eye to the other.


def suffix_for_copy(path: Path) -> str:
    """Of a container that holds H.264 beside whatever sound this file has."""
    return path.suffix.lower() if path.suffix.lower() in (".mp4", ".mov") else ".mkv"


@contextlib.contextmanager
def write_video(
    path: Path, like: Path | None = None, packing: Packing | None = None
) -> Iterator[Callable[[Rgb, float], None]]:
    """Yields a function that adds a frame at a time in seconds to an H.264 file.

    The sound, the frame rate and the colours' meaning come from `like`.
    """
    packing = packing or Packing()
    with contextlib.ExitStack() as stack:
        partial = stack.enter_context(files.replacing(path.absolute()))
        container = stack.enter_context(av.open(str(partial), "w"))
        source, film = stack.enter_context(video.opened(like)) if like else (None, None)
        stream = _add_h264(container, film, packing)
        copy_sound = _sound_copier(source, container)
        codec = stream.codec_context
        convert = video.converter(dst_colorspace="ITU709", dst_color_range="MPEG")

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


def _add_h264(container: Any, source: Any, packing: Packing) -> Any:
    options = {"crf": "18", "preset": "superfast"}
    if packing.frame_packing:
        options["x264-params"] = f"frame-packing={packing.frame_packing}"
    stream = container.add_stream("libx264", source and source.guessed_rate, options=options)
    codec = stream.codec_context
    stream.time_base = codec.time_base = _TIME_BASE
    codec.colorspace, codec.color_range, codec.thread_type = _BT709, _LIMITED_RANGE, "AUTO"
    # HDR has been tone-mapped to BT.709, and pixels have been made square.
    keeps_colours = source and source.codec_context.color_trc not in video.HDR_TRANSFERS
    for name in ("color_primaries", "color_trc"):
        code = getattr(source.codec_context, name) if keeps_colours else video.UNSPECIFIED
        setattr(codec, name, _BT709 if code == video.UNSPECIFIED else code)
    codec.sample_aspect_ratio = Fraction(1)
    if packing.stereo_mode:
        stream.metadata["stereo_mode"] = packing.stereo_mode
    return stream


def _sound_copier(source: Any, container: Any) -> Callable[[float], None]:
    """A function that copies the sound up to a time. What the container cannot hold is encoded."""
    # A phone's spatial track has no codec that FFmpeg knows, and a plain one lies beside it.
    tracks = [track for track in source.streams.audio if track.codec_context] if source else []
    copies = {track.index: _add_sound(container, track) for track in tracks}
    packets = (p for p in source.demux(tracks) if p.dts is not None) if tracks else iter(())
    reached, packets = -np.inf, _advancing(packets)

    def copy(until: float) -> None:
        nonlocal reached
        while reached <= until and (packet := next(packets, None)) is not None:
            reached = float(packet.dts * packet.time_base)
            copies[packet.stream.index](packet)
        for add in copies.values() if until == np.inf else ():
            add(None)

    return copy


def _advancing(packets: Iterator[Any]) -> Iterator[Any]:
    """Where a track's clock steps back, it goes on from where it was, as the frames' does."""
    offsets, latest = collections.Counter[int](), dict[int, tuple[int, int]]()
    for packet in packets:
        track = packet.stream.index
        if track in latest and packet.dts + offsets[track] < latest[track][0]:
            offsets[track] = sum(latest[track]) - packet.dts
        packet.pts = packet.dts = packet.dts + offsets[track]
        latest[track] = packet.dts, packet.duration or 1
        yield packet


def _add_sound(container: Any, track: Any) -> Callable[[Any], None]:
    """A function that takes each of a track's packets, and then None."""
    codec = track.codec_context
    if is_copied := _holds(container.format.name, track):
        stream = container.add_stream_from_template(track)
    else:
        lossless = container.format.name == "matroska"
        stream = container.add_stream(
            "flac" if lossless else "alac", codec.rate, layout=codec.layout
        )
    stream.metadata.update(track.metadata)

    def add(packet: Any) -> None:
        if not is_copied:
            with contextlib.suppress(av.InvalidDataError):  # A lost packet leaves a silence.
                for frame in packet.decode() if packet else [None]:
                    container.mux(stream.encode(frame))
        elif packet:
            packet.stream = stream
            container.mux(packet)

    return add


def _holds(format_name: str, track: Any) -> bool:
    """A muxer's own list of codecs is not to be trusted, so this tries."""
    with (
        contextlib.suppress(av.FFmpegError, ValueError),
        av.open(io.BytesIO(), "w", format_name) as trial,
    ):
        trial.add_stream_from_template(track)
        trial.start_encoding()
        return True
    return False
