"""Pictures, as uint8 RGB arrays."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float, Shaped, UInt8
from PIL import Image, ImageOps

from depth_motion.errors import UserError
from depth_motion.io import files

Rgb = UInt8[np.ndarray, "h w 3"]
Luma = UInt8[np.ndarray, "h w"]
Map = Float[np.ndarray, "h w"]
Pixels = Any  # A NumPy or a JAX array.

SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff", ".ppm", ".pgm")
MAX_PIXELS = 80_000_000

# Left to load its formats on demand, Pillow can miss one that another thread has just loaded.
Image.init()


def read_image(path: Path) -> Rgb:
    """Reads any ordinary picture upright: grey, palette, with alpha or 16 bits."""
    with _opened(path) as file:
        picture = ImageOps.exif_transpose(file)
        # Pillow's own conversion would clip 16-bit grey instead of scaling it.
        if picture.mode.startswith("I"):
            return as_rgb(np.asarray(picture).astype(np.uint16))
        return np.asarray(picture.convert("RGB"))


def read_size(path: Path) -> tuple[int, int]:
    """The height and width as stored, from the header alone."""
    with _opened(path) as file:
        return file.height, file.width


def read_values(path: Path) -> Shaped[np.ndarray, "h w *c"]:
    """Reads a picture that holds numbers, such as depth or a mask, without converting them."""
    with _opened(path) as file:
        return np.asarray(file)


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
        image = (image >> 8).astype(np.uint8)
    elif image.dtype != np.uint8:
        if not (image.min() >= -0.001 and image.max() <= 1.001):
            raise UserError(f"An image of {image.dtype} must lie in 0-1; pass uint8 for 0-255.")
        image = np.rint(255 * image.clip(0, 1)).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(image[..., :3], (*image.shape[:2], 3)))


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
def _opened(path: Path) -> Iterator[Image.Image]:
    faults = SyntaxError, Image.DecompressionBombError
    with files.reading(path, *faults), path.open("rb") as stream, Image.open(stream) as file:
        check_size(file.height, file.width, path)
        yield file
