"""An evaluation's averages, table and picture."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import UInt8

from depth_motion.data.transforms import resize_image
from depth_motion.io import pictures
from depth_motion.io.images import Rgb
from depth_motion.tasks.protocol import Pictures, Scores, Weights

Weighted = tuple[Scores, Weights]

_MAX_SHOTS_LISTED = 8


def average(images: Sequence[Weighted], pooled: bool = False) -> Scores:
    """Each metric's mean over the images that have it, or if `pooled` over all their pixels.

    A pooled metric that no pixel stands behind is left out.
    """
    values: dict[str, dict[str, list[tuple[float, float]]]] = {}
    for scores, pixels in images:
        for row, metrics in scores.items():
            of_row = pixels[row] if isinstance(pixels, Mapping) else pixels
            for metric, value in metrics.items():
                weight = of_row[metric] if isinstance(of_row, Mapping) else of_row
                values.setdefault(row, {}).setdefault(metric, []).append((value, weight))

    def mean(metric: str, pairs: list[tuple[float, float]]) -> float:
        numbers, pixels = np.transpose(pairs)
        power = 2 if pooled and metric.startswith("rmse") else 1
        return float(np.average(numbers**power, weights=pixels if pooled else None) ** (1 / power))

    return {
        row: {m: mean(m, v) for m, v in metrics.items() if not pooled or any(w for _, w in v)}
        for row, metrics in values.items()
    }


def lead[T](scores: Mapping[str, T]) -> T:
    """The row by which models are compared."""
    return next(iter(scores.values()))


def comparable(scores: Scores) -> Scores:
    """The rows that share the leading row's metrics."""
    return {name: row for name, row in scores.items() if row.keys() == lead(scores).keys()}


def table(result: dict[str, Any]) -> str:
    """The protocol, the comparable rows, and the other scores."""
    protocol, rows = result["protocol"], comparable(result["scores"])
    others = [row for name, row in result["scores"].items() if name not in rows]
    if 1 < len(result["by_shot"]) <= _MAX_SHOTS_LISTED:
        leading = next(iter(rows))
        rows |= {shot: scores[leading] for shot, scores in result["by_shot"].items()}
    width = max(map(len, [*rows, *(name for row in others for name in row)]))
    columns = {metric: max(10, len(metric) + 2) for metric in lead(rows)}
    cap = f"{protocol['cap']:g} m" if protocol["cap"] else "none"
    lines = [
        f"{protocol['name']}, {protocol['split']} split, "
        + (f"sequences {protocol['sequences']}, " if "sequences" in protocol else "")
        + f"step {result['step']}: "
        f"{result['images']} of {result['images_in_split']} images",
        f"truth: {protocol['truth']}; crop: {protocol['crop']}; cap: {cap}; "
        f"scaling: {protocol['scaling']}; average: over {protocol['average']}"
        + (f"; resolution: {protocol['resolution']}" if "resolution" in protocol else ""),
        " " * width + "".join(metric.rjust(span) for metric, span in columns.items()),
    ]
    for name, row in rows.items():
        cells = ((f"{row[m]:.3f}" if m in row else "-").rjust(span) for m, span in columns.items())
        lines.append(name.ljust(width) + "".join(cells))
    lines += [f"{name:<{width}}{value:10.3f}" for row in others for name, value in row.items()]
    return "\n".join(lines)


def tiles(rows: Sequence[Pictures]) -> UInt8[np.ndarray, "rows columns h w 3"]:
    """The pictures at one size."""
    height, width = next(iter(rows[0].values())).shape[:2]
    size = (max(pictures.TILE_WIDTH * height // width, 1), pictures.TILE_WIDTH)
    return np.array([[resize_image(tile, size) for tile in row.values()] for row in rows])


def picture(rows: Sequence[Pictures]) -> Rgb:
    """The rows under their column titles."""
    resized = tiles(rows)
    return pictures.grid(list(resized), list(rows[0]), resized.shape[2:4])
