"""2D-to-3D conversion: from a frame and its inverse depth to the pictures of each format."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cv2
import jax
import numpy as np

from depth_motion.data import transforms
from depth_motion.errors import UserError
from depth_motion.inference.temporal_smoothing import SmoothedFrame, smooth_in_time
from depth_motion.io.bars import Bars, find_bars
from depth_motion.io.encoding import Packing
from depth_motion.io.images import Map, Rgb
from depth_motion.ops.holes import fill_from_background
from depth_motion.rendering import dibr, formats
from depth_motion.tasks.predictor import Picture, Predictor, over_batches, read
from depth_motion.tasks.processing import padded
from depth_motion.viewing import Viewing

_MAP_SIZE = (160, 640)  # Depth edges are placed to one pixel of a map this large.
_QUILT_SIDE = 4096
_render = jax.jit(lambda *arguments: dibr.render(*arguments)[0])


@dataclasses.dataclass
class Renderer:
    """Draws one frame from any place between the eyes."""

    frame: SmoothedFrame
    viewing: Viewing
    model: Predictor | None = None
    pad: bool = True  # A video has one size, which is worth compiling for.
    bars: Bars = Bars()  # That were cut off the frame. They stay straight, on the screen.  # noqa: RUF009

    @functools.cached_property
    def eyes(self) -> list[Rgb]:
        """The left view and the right."""
        frame, viewing = self.frame, self.viewing
        if viewing.renderer == "selection":
            if not self.model or not self.model.offers("right_view"):
                raise UserError("The selection renderer needs a view-synthesis model.")
            far, near = frame.extremes.tolist()
            gain = viewing.divergence / 100 * self.model.size[1] / max(near - far, 0.1)
            on_screen = far + viewing.convergence * (near - far)
            right = self.model.right_view(frame.image, gain, on_screen, pad=self.pad)
            return self.framed(frame.image, right)
        if viewing.eyes == "right":
            return self.framed(frame.image, *self._seen_from([1.0], frame.image))
        return self.views(2)

    def views(self, count: int, size: tuple[int, int] | None = None) -> list[Rgb]:
        """Evenly spaced from the left eye to the right."""
        image, places = self.frame.image, np.linspace(-0.5, 0.5, count).tolist()
        if size and not any(self.bars):
            return self._seen_from(places, transforms.resize_image(image, size))
        views = self.framed(*self._seen_from(places, image))
        return [transforms.resize_image(view, size) for view in views] if size else views

    def framed(self, *views: Rgb) -> list[Rgb]:
        """With the bars put back."""
        return [self.bars.restore(view) for view in views]

    def _seen_from(self, places: Sequence[float], image: Rgb) -> list[Rgb]:
        viewing, inverse = self.viewing, self.frame.normalised
        rows, columns = _MAP_SIZE
        inverse = cv2.resize(inverse, (columns, rows * -(-len(inverse) // rows)))
        inverse = cv2.dilate(inverse, np.ones((1 + 2 * viewing.dilation,) * 2, np.uint8))
        disparity = viewing.divergence / 100 * columns * (inverse - viewing.convergence)
        larger, filled = jax.device_put(padded(image, self.pad))
        views = jax.device_get([_render(larger, disparity, place, filled) for place in places])
        return [view[: image.shape[0], : image.shape[1]] for view in views]


class Format(NamedTuple):
    """A way of showing 3D."""

    suffix: str  # That players recognise. Where it varies, a * stands for that part.
    draw: Callable[[Renderer], dict[str, Rgb]]  # Pictures, by suffix.
    packing: Packing = Packing()


def _colour_and_depth(renderer: Renderer) -> dict[str, Rgb]:
    image = renderer.frame.image
    grey = np.rint(255 * cv2.resize(renderer.frame.normalised, image.shape[1::-1])).astype(np.uint8)
    return {"_RGBD": np.hstack(renderer.framed(image, cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)))}


def _quilt(renderer: Renderer) -> dict[str, Rgb]:
    columns, rows = renderer.viewing.quilt_columns, renderer.viewing.quilt_rows
    height, width = renderer.bars.restore(renderer.frame.image).shape[:2]
    scale = min(1, _QUILT_SIDE / max(columns * width, rows * height))
    tiles = renderer.views(
        columns * rows, (max(int(scale * height), 1), max(int(scale * width), 1))
    )
    return {f"_qs{columns}x{rows}a{round(width / height, 3):g}": formats.quilt(tiles, columns)}


def _lenticular(renderer: Renderer) -> dict[str, Rgb]:
    viewing = renderer.viewing
    if not viewing.lens_pitch:
        raise UserError("A lenticular picture needs your panel's --lens_pitch and --lens_slant.")
    lenses = viewing.lens_pitch, viewing.lens_slant, viewing.lens_offset
    return {"_lenticular": formats.lenticular(renderer.views(viewing.views), *lenses)}


def _anaglyph(renderer: Renderer) -> dict[str, Rgb]:
    return {"_redcyan": formats.anaglyph(renderer.eyes, renderer.viewing.anaglyph)}


def _views(renderer: Renderer) -> dict[str, Rgb]:
    return {f"_view{n:02d}": view for n, view in enumerate(renderer.views(renderer.viewing.views))}


def _of_eyes(suffix: str, pack: Callable[..., Rgb], packing: Packing, **options: Any) -> Format:
    return Format(suffix, lambda renderer: {suffix: pack(renderer.eyes, **options)}, packing)


_FULL_COLOUR = Packing(full_colour=True)
# H.264's frame packing tells a player to stretch each half, so only the half formats carry it.
FORMATS = {
    "sbs": _of_eyes("_LRF_Full_SBS", formats.side_by_side, Packing("left_right")),
    "half_sbs": _of_eyes("_LR", formats.side_by_side, Packing("left_right", 3), squeeze=True),
    "tb": _of_eyes("_TBF_fulltb", formats.top_bottom, Packing("top_bottom")),
    "half_tb": _of_eyes("_TB", formats.top_bottom, Packing("top_bottom", 4), squeeze=True),
    "cross": _of_eyes("_RLF_cross", formats.cross_eyed, Packing("right_left")),
    "rgbd": Format("_RGBD", _colour_and_depth),
    "anaglyph": Format("_redcyan", _anaglyph, _FULL_COLOUR),
    "rows": _of_eyes("_rows", formats.interleave, _FULL_COLOUR, axis=0),
    "columns": _of_eyes("_columns", formats.interleave, _FULL_COLOUR, axis=1),
    "views": Format("_view*", _views),
    "quilt": Format("_qs*", _quilt),
    "lenticular": Format("_lenticular", _lenticular, _FULL_COLOUR),
}


def inverse_depth_from_file(
    depth: np.ndarray, size: tuple[int, ...], bars: Bars, white: str, source: Any
) -> Map:
    """Inverse depth at the size that conversion works at, for a picture of `size` with `bars`.

    Holes count as background. Grey levels are taken as they are, once `white` gives their sense.
    """
    if depth.dtype == np.uint8 and white == "unstated":
        raise UserError(
            f"{source} has 8 bits, and tools disagree on whether white is then near or far. Say "
            "which, with --white=near or --white=far."
        )
    depth = bars.crop(transforms.nearest(depth, size[:2])) if any(bars) else depth
    height, width = depth.shape
    shrink = min(1, _MAP_SIZE[1] / width)
    depth = transforms.nearest(depth, (max(round(shrink * height), 1), round(shrink * width)))
    if white == "near" or depth.dtype == np.uint8:
        return np.nan_to_num(depth.astype(np.float32)) * (1 if white == "near" else -1)
    known = np.isfinite(depth) & (depth > 0)
    inverse = np.divide(1, depth, out=np.zeros(depth.shape, np.float32), where=known)
    return np.asarray(fill_from_background(*jax.device_put((inverse, known))))


@over_batches
def to_3d(image: Picture, depth: Predictor | Map, kind: str = "anaglyph", **controls: Any) -> Rgb:
    """One picture in a 3D format, from a model or from a depth map. `Viewing` has the controls."""
    if kind not in FORMATS:
        raise UserError(f"Unknown format {kind!r}; choose from {', '.join(FORMATS)}.")
    model = depth if isinstance(depth, Predictor) else None
    image, viewing = read(image), Viewing(**controls)
    inner = np.ascontiguousarray((bars := find_bars([image])).crop(image))
    if model:
        inverse = model.inverse_depth(inner)
    else:
        inverse = inverse_depth_from_file(
            np.asarray(depth), image.shape, bars, viewing.white, "The depth"
        )
    (frame,) = smooth_in_time([(inner, None, inverse)])
    return np.hstack(list(FORMATS[kind].draw(Renderer(frame, viewing, model, bars=bars)).values()))
