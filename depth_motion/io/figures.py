"""Pictures for a paper: maps at their own size over a colour key, and paths from above."""

from collections.abc import Mapping

import cv2
import numpy as np
from jaxtyping import Float

from depth_motion.io import pictures
from depth_motion.io.images import Map, Rgb, as_rgb, to_grey

_SPARSE = 0.3  # The share of known pixels under which they are lidar's points.
_DOT_RADIUS = 2.3  # Pixels.
_RAMP = np.linspace(0, 1, 256, dtype=np.float32)[None]


def depth(values: Map, nearest: float, unit: str) -> Rgb:
    """Colours are linear in inverse depth, up to `nearest`. Zero is unknown."""
    picture = pictures.colour_depth(_dots(np.where(values > 0, values, np.nan)), nearest)
    ticks = {1 / times: f"{times * nearest:.3g}" for times in (4, 2, 4 / 3, 1)}
    return _over_key(picture, pictures.colour_disparity(_RAMP, 1), {0: "far"} | ticks, unit)


def disparity(values: Map, highest: float) -> Rgb:
    """NaN is unknown."""
    picture, ramp = (
        pictures.colour_disparity(_dots(values), highest),
        pictures.colour_disparity(_RAMP, 1),
    )
    return _over_key(picture, ramp, _even_ticks(highest), "px")


def error(values: Map, highest: float, unit: str, image: Rgb) -> Rgb:
    """From blue to red at `highest`. Where it is NaN, the image shows in dark grey."""

    def colour(shares: Map) -> Rgb:
        levels = 20 + 215 * np.nan_to_num(shares).clip(0, 1)  # Both its ends are nearly black.
        return cv2.applyColorMap(levels.astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1]

    values = _dots(values)
    unknown, grey = np.isnan(values)[..., None], as_rgb(to_grey(image) // 3)
    picture = np.where(unknown, grey, colour(values / highest))
    return _over_key(picture, colour(_RAMP), _even_ticks(highest), unit)


def from_above(paths: Mapping[str, Float[np.ndarray, "n 3"]], title: str) -> Rgb:
    """Positions in metres, in the first camera's axes. The first path is drawn as the truth."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    canvas = FigureCanvasAgg(figure := Figure(figsize=(5, 5), dpi=200, layout="constrained"))
    axes = figure.add_subplot(xlabel="x (m)", ylabel="z (m)", title=title)
    for index, (name, path) in enumerate(paths.items()):
        axes.plot(path[:, 0], path[:, 2], "-" if index else "k--", label=name)
    axes.plot(*next(iter(paths.values()))[0, ::2], "ko", label="start")
    axes.axis("equal")
    axes.legend()
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]


def _dots(values: Map) -> Map:
    """Lidar's points are too small to see, so each also fills the nearest pixels around it."""
    from scipy import ndimage

    if not 0 < 1 - (unknown := np.isnan(values)).mean() < _SPARSE:
        return values
    distance, nearest = ndimage.distance_transform_edt(unknown, return_indices=True)
    return np.where(distance < _DOT_RADIUS, values[*nearest], np.nan)


def _even_ticks(highest: float) -> dict[float, str]:
    return {share: f"{share * highest:.3g}" for share in (0, 0.25, 0.5, 0.75, 1)}


def _over_key(picture: Rgb, ramp: Rgb, ticks: Mapping[float, str], unit: str) -> Rgb:
    """The key lies below the picture, and so hides none of it. `ticks` are by share of the ramp."""
    width, font = picture.shape[1], cv2.FontFace("sans")
    size = max(width // 60, 10)
    bar = cv2.resize(np.ascontiguousarray(ramp), (width, size))
    labels = np.full((2 * size, width, 3), 255, np.uint8)
    for share, text in ticks.items():
        text, column = f"{text} {unit}" if share == 1 else text, round(share * (width - 1))
        length = cv2.getTextSize((0, 0), text, (0, 0), font, size, 400)[2]
        left = max(min(column - length // 2, width - length - 2), 2)
        cv2.putText(labels, text, (left, round(1.5 * size)), (0, 0, 0), font, size, 400)
        labels[: size // 3, column] = 0
    return np.vstack([picture, np.full_like(bar, 255)[: size // 3], bar, labels])
