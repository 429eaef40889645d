"""Resizing, cropping and flipping of a frame together with everything that describes it."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Shaped

from depth_motion.data.sources import Frame
from depth_motion.geometry import cameras, two_view
from depth_motion.geometry.two_view import Measurement
from depth_motion.io.images import Rgb
from depth_motion.ops.resize import Size


class Crop(NamedTuple):
    """A window of a frame, resized to `size` and perhaps mirrored."""

    size: Size
    window: tuple[int, int, int, int] | None = None  # Top, left, height, width; or everything.
    flip: bool = False


def crop_and_resize(frame: Frame, crop: Crop) -> Frame:
    """Transforms whichever images, maps and calibration the frame has."""
    top, left, height, width = crop.window or (0, 0, *frame["image"].shape[:2])

    def transform(values: np.ndarray) -> np.ndarray:
        window = values[top : top + height, left : left + width]
        # Interpolating sparse depth would invent surfaces between the points and the holes.
        window = resize_image(window, crop.size) if values.ndim == 3 else nearest(window, crop.size)
        return _mirror(window) if crop.flip else window

    maps = frame.keys() & {"image", "right", "mask", "depth", "disparity"}
    result = frame | {key: transform(frame[key]) for key in maps}
    if "other_rights" in frame:
        result["other_rights"] = [transform(image) for image in frame["other_rights"]]
    if "disparity" in frame:
        result["disparity"] = result["disparity"] * (crop.size[1] / width)
    if "right" in frame and crop.flip:  # In a mirror, the right camera is on the left.
        result["image"], result["right"] = result["right"], result["image"]
        result.pop("disparity", None)  # It belongs to what is now the right view.
    if "intrinsics" in frame:
        intrinsics = frame["intrinsics"] - np.array([0, 0, left, top], np.float32)
        intrinsics = cameras.resize_intrinsics(intrinsics, (height, width), crop.size)
        flipped = cameras.flip_intrinsics(intrinsics, crop.size[1])
        result["intrinsics"] = flipped if crop.flip else intrinsics
    if "baseline" in frame and crop.flip:
        result["baseline"] = -frame["baseline"]
    return result


def crop_flow(measured: Measurement, crop: Crop, source: Size, size: Size) -> Measurement:
    """What was measured on frames of the size `source`, after their `crop`, in maps of `size`."""
    top, left, height, width = crop.window or (0, 0, *source)
    cells = np.rint(
        np.divide([[top, left], [top + height, left + width]], source) * measured.weight.shape
    )
    window = tuple(map(slice, *cells.astype(int)))
    flow = measured.flow[window] * np.float32([source[1] / width, source[0] / height])
    measured = two_view.resized(measured._replace(flow=flow, weight=measured.weight[window]), size)
    if not crop.flip:
        return measured
    flow, weight, rotation, direction, is_known = measured
    sign = np.array([-1, 1, 1], np.float32)
    mirrored = _mirror(flow) * sign[:2], _mirror(weight)
    return Measurement(*mirrored, rotation * np.outer(sign, sign), direction * sign, is_known)


def random_crop(rng: np.random.Generator, source: Size, size: Size, flip: bool) -> Crop:
    """A window whose sides are uniform between `size` and `source`, mirrored half the time."""
    height, width = rng.integers(size, source, endpoint=True).tolist()
    top, left = rng.integers((source[0] - height + 1, source[1] - width + 1)).tolist()
    return Crop(size, (top, left, height, width), flip and rng.random() < 0.5)


def guess_stored_intrinsics(frame: Frame) -> np.ndarray:
    """The guess for the frame's source, resized as the frame was."""
    height, width = frame["source_size"].astype(int)
    guess = cameras.guess_intrinsics((height, width))
    return cameras.resize_intrinsics(guess, (height, width), frame["image"].shape[:2])


def rotate(frame: Frame, degrees: float) -> Frame:
    """Turns the image and its depth about their centre. The corners that appear are unknown."""
    height, width = frame["depth"].shape
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1)
    methods = {"image": cv2.INTER_LINEAR, "depth": cv2.INTER_NEAREST}
    size = (width, height)
    return {key: cv2.warpAffine(frame[key], matrix, size, flags=m) for key, m in methods.items()}


def colour_jitter(images: list[Rgb], rng: np.random.Generator, strength: float) -> list[Rgb]:
    """Scales brightness, contrast and saturation by up to 1 ± `strength`, alike in all images."""
    brightness, contrast, saturation = rng.uniform(1 - strength, 1 + strength, 3)
    luma, joined = np.array([0.299, 0.587, 0.114]), np.vstack(images)
    matrix = brightness * contrast * (saturation * np.eye(3) + (1 - saturation) * luma)
    offset = brightness * (1 - contrast) * (luma @ cv2.mean(joined)[:3])
    return np.split(cv2.transform(joined, np.column_stack([matrix, [offset] * 3])), len(images))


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
