"""Resizing, cropping and flipping of a frame together with everything that describes it."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Shaped, UInt8

from depth_motion.data.sources import Frame
from depth_motion.geometry import cameras
from depth_motion.io.images import Rgb
from depth_motion.ops.resize import Size


class View(NamedTuple):
    """A window of a frame, resized to `size` and perhaps mirrored."""

    size: Size
    window: tuple[int, int, int, int] | None = None  # Top, left, height, width; or everything.
    flip: bool = False


def apply_view(frame: Frame, view: View) -> Frame:
    """Transforms whichever images, maps and calibration the frame has."""
    top, left, height, width = view.window or (0, 0, *frame["image"].shape[:2])

    def transform(values: np.ndarray) -> np.ndarray:
        window = values[top : top + height, left : left + width]
        # Interpolating sparse depth would invent surfaces between the points and the holes.
        window = resize_image(window, view.size) if values.ndim == 3 else nearest(window, view.size)
        return _mirror(window) if view.flip else window

    maps = frame.keys() & {"image", "right", "mask", "depth", "disparity"}
    result = frame | {key: transform(frame[key]) for key in maps}
    if "other_rights" in frame:
        result["other_rights"] = [transform(image) for image in frame["other_rights"]]
    if "disparity" in frame:
        result["disparity"] = result["disparity"] * (view.size[1] / width)
    if "right" in frame and view.flip:  # In a mirror, the right camera is on the left.
        result["image"], result["right"] = result["right"], result["image"]
        result.pop("disparity", None)  # It belongs to what is now the right view.
    if "intrinsics" in frame:
        intrinsics = frame["intrinsics"] - np.array([0, 0, left, top], np.float32)
        intrinsics = cameras.resize_intrinsics(intrinsics, (height, width), view.size)
        flipped = cameras.flip_intrinsics(intrinsics, view.size[1])
        result["intrinsics"] = flipped if view.flip else intrinsics
    if "baseline" in frame and view.flip:
        result["baseline"] = -frame["baseline"]
    return result


def random_view(rng: np.random.Generator, source: Size, size: Size, flip: bool) -> View:
    """A window whose sides are uniform between `size` and `source`, mirrored half the time."""
    height, width = rng.integers(size, source, endpoint=True).tolist()
    top, left = rng.integers((source[0] - height + 1, source[1] - width + 1)).tolist()
    return View(size, (top, left, height, width), flip and rng.random() < 0.5)


def random_tone_curve(rng: np.random.Generator, strength: float) -> UInt8[np.ndarray, "256 1 3"]:
    """A change of exposure and colour for `cv2.LUT`. It is monotonic and never clips."""
    gamma = np.exp(strength * (rng.uniform(-1, 1) + rng.uniform(-0.3, 0.3, 3)))
    gain = 1 - strength * rng.uniform(0, 0.5)
    return np.rint(255 * gain * np.linspace(0, 1, 256)[:, None, None] ** gamma).astype(np.uint8)


def rotate(frame: Frame, degrees: float) -> Frame:
    """Turns the image and its depth about their centre. The corners that appear are unknown."""
    height, width = frame["depth"].shape
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1)
    methods = {"image": cv2.INTER_LINEAR, "depth": cv2.INTER_NEAREST}
    size = (width, height)
    return {key: cv2.warpAffine(frame[key], matrix, size, flags=m) for key, m in methods.items()}


def jitter(image: Rgb, brightness: float, contrast: float, saturation: float) -> Rgb:
    """Scales each by its factor."""
    luma = np.array([0.299, 0.587, 0.114])
    matrix = brightness * contrast * (saturation * np.eye(3) + (1 - saturation) * luma)
    offset = brightness * (1 - contrast) * (luma @ cv2.mean(image)[:3])
    return cv2.transform(image, np.column_stack([matrix, np.full(3, offset)]))


def resize_image(image: Rgb, size: Size) -> Rgb:
    """Averages areas when shrinking, and interpolates when enlarging."""
    if image.shape[:2] == size:
        return image
    shrinks = image.shape[0] >= size[0] and image.shape[1] >= size[1]
    if not shrinks and (image.shape[0] > size[0] or image.shape[1] > size[1]):
        # OpenCV averages only when both sides shrink, so shrink the one side first.
        image = resize_image(image, (min(image.shape[0], size[0]), min(image.shape[1], size[1])))
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return cv2.resize(image, size[::-1], interpolation=method)


def resize_depth(depth: Float[np.ndarray, "h w"], size: Size) -> Float[np.ndarray, "new_h new_w"]:
    """Resizes dense, positive depth through its inverse, in which planes are linear."""
    return 1 / cv2.resize(1 / depth, size[::-1], interpolation=cv2.INTER_LINEAR)


def nearest(values: Shaped[np.ndarray, "h w"], size: Size) -> Shaped[np.ndarray, "new_h new_w"]:
    """Resizes without making up values."""
    if values.shape == size:
        return values
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for old, new in zip(values.shape, size, strict=True)
    )
    return values[np.ix_(rows, columns)]


def _mirror(values: Shaped[np.ndarray, "h w *c"]) -> Shaped[np.ndarray, "h w *c"]:
    return cv2.flip(values, 1) if values.ndim == 3 else values[:, ::-1]
