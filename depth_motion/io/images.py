"""Pictures, as uint8 RGB arrays."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Shaped, UInt8
from PIL import Image, ImageFile, ImageOps

from depth_motion.errors import Unreadable, UserError
from depth_motion.io import files
from depth_motion.io.levels import common_levels

Rgb = UInt8[np.ndarray, "h w 3"]
Luma = UInt8[np.ndarray, "h w"]
Map = Float[np.ndarray, "h w"]
Pixels = Any  # A NumPy or a JAX array.

MAX_PIXELS = 80_000_000
# Of stereo pairs in one frame: the axis that is split, and whether the left eye comes second.
PACKINGS = {"sbs": (1, False), "cross": (1, True), "tb": (0, False)}

# Left to load its formats on demand, Pillow can miss one that another thread has just loaded.
Image.init()
# Pillow only recognises these, or would run another program on them, or takes too much for them.
_NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF", "PDF", "IM", "IMT", "IPTC", "SPIDER"}


@functools.cache
def _formats() -> list[str]:
    import pillow_heif  # Only once a file is read: models and benchmarks run without it.

    pillow_heif.register_heif_opener()
    return [name for name in Image.ID if name not in _NOT_PICTURES]


@functools.cache
def suffixes() -> tuple[str, ...]:
    """For datasets, whose layouts say which files are pictures. PFM holds disparity or depth."""
    formats, known = _formats(), Image.registered_extensions()
    return tuple(suffix for suffix, name in known.items() if name in formats and suffix != ".pfm")


class Header(NamedTuple):
    """What can be said of a picture without decoding it."""

    is_animated: bool
    is_grey: bool
    is_deep_grey: bool  # As depth maps are.


def read_image(path: Path) -> Rgb:
    """Reads any ordinary picture upright: grey, palette, with alpha, of 16 bits or of floats."""
    return read_images(path)[0]


def read_images(*paths: Path) -> list[Rgb]:
    """Pictures of one scene. Deep ones share one scale."""
    return on_one_scale([read_pixels(path) for path in paths])


def on_one_scale(pictures: Sequence[Shaped[np.ndarray, "h w *c"]]) -> list[Rgb]:
    """From what `read_pixels` gives."""
    levels = common_levels(pictures)
    return [as_rgb(levels.apply(picture)) for picture in pictures]


def read_pixels(path: Path) -> Shaped[np.ndarray, "h w *c"]:
    """Upright RGB, or if the file has more than 8 bits, its own grey or RGB values."""
    if path.suffix.lower() in (".tif", ".tiff") and not read_header(path):
        return _read_deep_colour(path)
    with _opened(path) as file:
        if _is_deep_grey(file):
            return np.asarray(ImageOps.exif_transpose(file))
        if ";16" in str(file.tile and file.tile[0].args) and file.format in ("PNG", "TIFF"):
            return _read_deep_colour(path)
        return np.asarray(ImageOps.exif_transpose(file).convert("RGB"))


def _read_deep_colour(path: Path) -> Shaped[np.ndarray, "h w 3"]:
    """Pillow keeps only the high byte of 16-bit colours, and does not open floats."""
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR
    with files.reading(path, cv2.error):
        if (pixels := cv2.imdecode(np.frombuffer(path.read_bytes(), np.uint8), flags)) is None:
            raise ValueError("it is damaged")
    return pixels[..., ::-1]


def read_header(path: Path) -> Header | None:
    """None if Pillow does not know the file."""
    with contextlib.suppress(Unreadable), _opened(path) as file:
        # The other formats' further frames are pages, previews or depth.
        is_animated = file.format in ("GIF", "PNG", "WEBP") and getattr(file, "is_animated", False)
        return Header(is_animated, Image.getmodebase(file.mode) == "L", _is_deep_grey(file))
    return None


def _is_deep_grey(file: Image.Image) -> bool:
    return file.mode.startswith(("I", "F"))


def read_size(path: Path) -> tuple[int, int]:
    """The height and width as stored, from the header alone."""
    with _opened(path) as file:
        return file.height, file.width


def read_values(path: Path) -> Shaped[np.ndarray, "h w *c"]:
    """Reads a picture that holds numbers, such as depth or a mask: upright, but unconverted."""
    with _opened(path) as file:
        return np.asarray(ImageOps.exif_transpose(file))


def read_16_bits(path: Path) -> Float[np.ndarray, "h w"]:
    """The values of a 16-bit grey picture."""
    values = read_values(path)
    if values.ndim != 2 or values.dtype.itemsize < 2:
        raise UserError(f"{path} should be a 16-bit grey PNG.")
    return values.astype(np.float32)


def write_image(path: Path, image: Shaped[np.ndarray, "h w *c"]) -> None:
    """Writes a PNG of colours, or of 8 or 16 bits of grey."""
    with files.replacing(path) as partial:
        partial.write_bytes(encode(image, lossless=True))


def as_rgb(image: Shaped[np.ndarray, "h w *c"]) -> Rgb:
    """Accepts uint8, uint16 or floats in 0-1, with 1, 3 or 4 channels."""
    image = np.atleast_3d(image)
    if image.ndim != 3 or image.shape[2] not in (1, 3, 4):
        raise UserError(f"An image must be height x width x 1, 3 or 4; this is {image.shape}.")
    if image.dtype == np.uint16:
        image = common_levels([image]).apply(image)
    elif image.dtype != np.uint8:
        if not (image.min() >= -0.001 and image.max() <= 1.001):
            raise UserError(f"An image of {image.dtype} must lie in 0-1; pass uint8 for 0-255.")
        image = np.rint(255 * image.clip(0, 1)).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(image[..., :3], (*image.shape[:2], 3)))


def unpack(image: Rgb, packing: str) -> tuple[Rgb, Rgb]:
    """The left and the right view of a frame that holds both."""
    axis, swapped = PACKINGS[packing]
    packed = image.swapaxes(0, axis)
    half = len(packed) // 2
    eyes = [x.swapaxes(0, axis).copy() for x in (packed[:half], packed[-half:])]
    return eyes[swapped], eyes[not swapped]


def to_grey(image: Rgb) -> Luma:
    """As OpenCV weights the colours."""
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def standardise(image: Pixels, where: Pixels = True) -> Pixels:
    """Gives a NumPy or JAX image a mean of 0 and a deviation of 1, measured `where` it counts."""
    values = image.astype("float32")
    mean, deviation = moments(values, where)
    return (values - mean) / deviation


def moments(values: Pixels, where: Pixels = True) -> tuple[Pixels, Pixels]:
    """The mean, and a deviation that is safe to divide by."""
    return values.mean(where=where), values.std(where=where) + 1e-3


def check_size(height: int, width: int, source: Path) -> None:
    """Refuses a picture that is too large, from its header alone."""
    if height * width > MAX_PIXELS:
        limit = MAX_PIXELS // 10**6
        raise UserError(f"{source} is {width}x{height}, over the limit of {limit} megapixels.")


def encode(image: Rgb, lossless: bool = False) -> bytes:
    """PNG, or a JPEG that is nearly lossless and quicker to decode."""
    full_chroma = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    jpeg = [cv2.IMWRITE_JPEG_QUALITY, 95, *full_chroma]
    suffix, options = (".png", []) if lossless else (".jpg", jpeg)
    image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    return cv2.imencode(suffix, image, options)[1].tobytes()


def decode(data: bytes) -> Rgb:
    """The inverse of `encode`."""
    return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    faults = SyntaxError, Image.DecompressionBombError
    with (
        files.reading(path, *faults),
        path.open("rb") as stream,
        Image.open(stream, formats=_formats()) as file,
    ):
        check_size(file.height, file.width, path)
        yield file
