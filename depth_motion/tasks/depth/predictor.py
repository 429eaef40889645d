"""Depth of an image of any size, from any camera."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from depth_motion import progress
from depth_motion.io import camera_files
from depth_motion.io.bars import Bars, find_bars
from depth_motion.io.camera import Camera, check_intrinsics
from depth_motion.io.images import Map, Rgb
from depth_motion.tasks.depth.framing import Framing
from depth_motion.tasks.predictor import Picture, Predictor, over_batches, read

Lenslike = Camera | Sequence[float] | str | Path | None  # Or what --intrinsics takes.


class DepthPredictor(Predictor):
    gives = "depth from one image"

    @over_batches
    def depth(
        self, image: Picture, intrinsics: Lenslike = None, *, bars: Bars | None = None
    ) -> Map:
        """Depth at the image's own size, in `units_of` that image.

        `intrinsics` correct a model of metres for another lens. Black `bars` are found by default.
        """
        framing, camera = self._framed([image := read(image)], intrinsics, bars)
        inverse = self._inverse(framing, camera.undistort(image) if camera else image)
        return self._scale(framing, camera and camera.intrinsics[0]) / framing.enlarge(inverse)

    @over_batches
    def inverse_depth(self, image: Picture) -> Map:
        """At about the network's own size, and in no particular unit."""
        framing, _ = self._framed([image := read(image)], None, Bars())
        return framing.unpad(self._inverse(framing, image))

    @over_batches
    def units_of(
        self, image: Picture, intrinsics: Lenslike = None, *, bars: Bars | None = None
    ) -> str:
        """`units`, unless the model's metres do not carry over to this image's camera."""
        if self.units != "metres":
            return self.units
        framing, camera = self._framed([read(image)], intrinsics, bars)
        scale = framing.metres_per_unit(camera and camera.intrinsics[0])
        return "relative" if scale is None else "metres"

    def _inverse(self, framing: Framing, image: Rgb) -> Map:
        return 1 / self.run_one({"image": framing.place(image)}, only="depth")["depth"]

    def _framed(
        self, views: Sequence[Rgb], intrinsics: Lenslike, bars: Bars | None
    ) -> tuple[Framing, Camera | None]:
        camera = intrinsics if isinstance(intrinsics, Camera | None) else _as_camera(intrinsics)
        if camera:
            camera.check(views[0].shape, "The image")
        bars = find_bars(views) if bars is None else bars
        return Framing.of(views[0].shape, bars, self.size, self.lenses), camera

    def _scale(self, framing: Framing, focal: Any) -> Any:
        scale = framing.metres_per_unit(focal) if self.units == "metres" else 1.0
        if scale is None:
            progress.notice(
                "This is not the camera that the model learned metres from, so depth is relative. "
                "Give its intrinsics, as a model that was trained with known ones can use them."
            )
        return 1.0 if scale is None else scale


def _as_camera(intrinsics: Sequence[float] | str | Path) -> Camera:
    """From (fx, fy, cx, cy), or from what --intrinsics takes."""
    if isinstance(intrinsics, str | Path):
        return camera_files.read_camera(str(intrinsics), "the intrinsics")
    return Camera(
        tuple(check_intrinsics(intrinsics, "this call").tolist()), source="the intrinsics"
    )
