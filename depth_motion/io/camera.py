"""One camera: a pinhole with its image size and any distortion, and a rig of two."""

import dataclasses
import functools
import math
import re
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from depth_motion.errors import UserError
from depth_motion.io.images import Rgb

Intrinsics = Float[np.ndarray, "4"]
Size = tuple[int, ...]  # Height and width.

_LONGEST_PLAIN_BASELINE = 2.0  # Metres. A larger number with no unit is likely millimetres.


def check_intrinsics(values: ArrayLike, source: Any) -> Intrinsics:
    """Refuses values that were divided by the image's size, a common and silent mistake."""
    intrinsics = np.array(values, float)
    if intrinsics.shape != (4,) or not np.isfinite(intrinsics).all():
        raise UserError(f"The intrinsics in {source} must be four numbers: fx, fy, cx, cy.")
    if intrinsics[:2].min() < 8:
        raise UserError(
            f"The intrinsics in {source} look normalised (fx = {intrinsics[0]:g}, "
            f"fy = {intrinsics[1]:g}). Give them in pixels."
        )
    return intrinsics.astype(np.float32)


@dataclasses.dataclass(frozen=True)
class Camera:
    """Its text is `FX,FY,CX,CY[,K1,K2,P1,P2,...][,fisheye][,WIDTHxHEIGHT]`."""

    intrinsics: tuple[float, ...]
    size: Size = ()  # If it is stated.
    distortion: tuple[float, ...] = ()  # In OpenCV's order.
    is_fisheye: bool = False
    source: str = dataclasses.field(default="this call", compare=False)  # For messages.

    def __post_init__(self) -> None:
        check_intrinsics(self.intrinsics, self.source)
        limit = 4 if self.is_fisheye else 14
        if len(self.distortion) > limit or not all(map(math.isfinite, self.distortion)):
            raise UserError(f"The distortion in {self.source} must be up to {limit} numbers.")

    @classmethod
    def from_text(cls, text: str, source: str) -> "Camera":
        """The inverse of `str`."""
        words = re.split(r"[\s,;]+", text.strip("()[] "))
        sides = re.fullmatch(r"(\d+)x(\d+)", words[-1])
        try:
            numbers = [float(word) for word in words[: -1 if sides else None] if word != "fisheye"]
        except ValueError:
            raise UserError(
                f"{source} takes a calibration file, or FX,FY,CX,CY in pixels. {text!r} is neither."
            ) from None
        size = (int(sides[2]), int(sides[1])) if sides else ()
        return cls(tuple(numbers[:4]), size, tuple(numbers[4:]), "fisheye" in words, source)

    def __str__(self) -> str:
        words = [f"{number:.10g}" for number in (*self.intrinsics, *self.distortion)]
        words += ["fisheye"] * self.is_fisheye
        return ",".join(words + ([f"{self.size[1]}x{self.size[0]}"] if self.size else []))

    @property
    def is_pinhole(self) -> bool:
        """Whether its pictures need no undistorting."""
        return not (self.is_fisheye or any(self.distortion))

    def check(self, size: Size, picture: Any) -> None:
        """Refuses a picture that was resized, cropped or turned since the calibration."""
        height, width = size[:2]
        start = f"{picture} is {width}x{height}, which does not fit {self.source}:"
        if self.size and np.abs(np.divide(self.size, (height, width)) - 1).max() > 0.02:
            raise UserError(f"{start} that is for {self.size[1]}x{self.size[0]}.")
        # A real lens is off centre by little, and seldom along both axes.
        off = np.abs(np.divide(self.intrinsics[2:], (width, height)) - 0.5)
        if not self.size and (off.max() > 0.22 or off.min() > 0.08):
            cx, cy = self.intrinsics[2:]
            raise UserError(
                f"{start} its principal point ({cx:g}, {cy:g}) suggests {2 * cx:.0f}x{2 * cy:.0f}. "
                "Give the intrinsics of the picture as it is shown. If these are right, state the "
                f"size after them, as in FX,FY,CX,CY,{width}x{height}."
            )

    def undistort(self, image: Rgb) -> Rgb:
        """As the pinhole with the same intrinsics would see it."""
        if self.is_pinhole:
            return image
        maps = _undistortion(self, image.shape[1::-1])
        return cv2.remap(image, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def undistort_points(self, pixels: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, "n 2"]:
        """Where `undistort` puts them."""
        if self.is_pinhole or not len(pixels):
            return pixels
        model, matrix, terms = _for_opencv(self)
        return model.undistortPoints(pixels[:, None], matrix, terms, P=matrix)[:, 0]


@functools.lru_cache(2)
def _undistortion(camera: Camera, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    model, matrix, terms = _for_opencv(camera)
    return model.initUndistortRectifyMap(matrix, terms, np.eye(3), matrix, size, cv2.CV_32FC1)


def _for_opencv(camera: Camera) -> tuple[Any, np.ndarray, np.ndarray]:
    padding = (4 if camera.is_fisheye else 14) - len(camera.distortion)
    terms = np.pad(np.array(camera.distortion, float), (0, padding))
    return cv2.fisheye if camera.is_fisheye else cv2, lens_matrix(camera.intrinsics), terms


def lens_matrix(intrinsics: Any) -> Float[np.ndarray, "3 3"]:
    """From a ray to its homogeneous pixel."""
    fx, fy, cx, cy = intrinsics
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float)


@dataclasses.dataclass(frozen=True)
class StereoRig:
    """Depth is focal * baseline / (disparity + offset)."""

    focal: float  # Pixels.
    baseline: float  # Metres.
    offset: float = 0.0  # The right principal point's x minus the left one's.
    left: Camera | None = None  # If more of it is known than the focal length.


def in_metres(baseline: float, source: Any, has_unit: bool = False) -> float:
    """Refuses a baseline that cannot be right, or cannot be metres."""
    if not 0 < baseline < math.inf:
        raise UserError(
            f"The baseline in {source} is {baseline:g}. It must be a positive length, with the "
            "second camera to the right of the first."
        )
    if baseline > _LONGEST_PLAIN_BASELINE and not has_unit:
        raise UserError(
            f"The baseline in {source} would be {baseline:g} metres; is it in millimetres? State "
            f"it with its unit, as in --calibration=FOCAL,{baseline:g}mm or FILE,{baseline:g}mm."
        )
    return baseline
