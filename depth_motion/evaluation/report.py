"""An evaluation's averages, table and picture."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import UInt8

from depth_motion import progress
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
            for metric, value in metrics.items():
                own = value, weight(pixels, row, metric)
                values.setdefault(row, {}).setdefault(metric, []).append(own)

    def mean(metric: str, pairs: list[tuple[float, float]]) -> float:
        numbers, pixels = np.transpose(pairs)
        power = 2 if pooled and metric.startswith("rmse") else 1
        return float(np.average(numbers**power, weights=pixels if pooled else None) ** (1 / power))

    return {
        row: {m: mean(m, v) for m, v in metrics.items() if not pooled or any(w for _, w in v)}
        for row, metrics in values.items()
    }


def weight(pixels: Weights, row: str, metric: str) -> float:
    """What stands behind one of an image's scores."""
    of_row = pixels[row] if isinstance(pixels, Mapping) else pixels
    return of_row[metric] if isinstance(of_row, Mapping) else of_row


def no_formula(value: Any) -> Any:
    """For a CSV file's cell. A spreadsheet would run text that starts like this."""
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]", value) else value


def lead[T](scores: Mapping[str, T]) -> T:
    """The row by which models are compared."""
    return next(iter(scores.values()))


def comparable(scores: Scores) -> Scores:
    """The rows that share the leading row's metrics."""
    return {name: row for name, row in scores.items() if row.keys() == lead(scores).keys()}


def table(result: dict[str, Any]) -> str:
    """The protocol, the rows that have only the leading row's metrics, and the other scores."""
    counts, leading = result.get("images_of_row", {}), next(iter(result["scores"]))
    rows, others = {}, []
    for name, row in result["scores"].items():
        if row and row.keys() <= lead(result["scores"]).keys():
            is_rare = counts.get(name, result["images"]) < result["images"]
            rows[f"{name} ({counts[name]})" if is_rare else name] = row
        else:
            others.append(row)
    if 1 < len(result["by_shot"]) <= _MAX_SHOTS_LISTED:
        rows |= {shot: scores[leading] for shot, scores in result["by_shot"].items()}
    width = max(map(len, [*rows, *(name for row in others for name in row)]))
    columns = {metric: max(10, len(metric) + 2) for metric in lead(rows)}
    lines = [*_heading(result), " " * width + "".join(m.rjust(n) for m, n in columns.items())]
    for name, row in rows.items():
        cells = ((_cell(m, row[m]) if m in row else "-").rjust(n) for m, n in columns.items())
        lines.append(name.ljust(width) + "".join(cells))
    lines += [f"{m:<{width}}{_cell(m, value):>10}" for row in others for m, value in row.items()]
    return "\n".join(lines)


def _cell(metric: str, value: float) -> str:
    return f"{value:.{4 if metric.startswith('ate_') else 3}f}"  # Those are a few millimetres.


def _heading(result: dict[str, Any]) -> list[str]:
    protocol, seen = result["protocol"], result.get("trained_on")
    cap = f"{protocol['cap']:g} m" if protocol["cap"] else "none"
    scored = result["predictions"]["path"] if "predictions" in result else f"step {result['step']}"
    return [
        f"{protocol['name']}, {protocol['split']} split, "
        + (f"sequences {protocol['sequences']}, " if "sequences" in protocol else "")
        + f"{scored}: {result['images']} of {result['images_in_split']} images",
        f"truth: {protocol['truth']}; crop: {protocol['crop']}; cap: {cap}; "
        f"scaling: {protocol['scaling']}; average: over {protocol['average']}"
        + (f"; resolution: {protocol['resolution']}" if "resolution" in protocol else ""),
        *([f"NOT UNSEEN: this model trained on {progress.some(seen, 4)}"] if seen else []),
    ]


def tiles(rows: Sequence[Pictures]) -> UInt8[np.ndarray, "rows columns h w 3"]:
    """The pictures at one size."""
    height, width = next(iter(rows[0].values())).shape[:2]
    size = (max(pictures.TILE_WIDTH * height // width, 1), pictures.TILE_WIDTH)
    return np.array([[resize_image(tile, size) for tile in row.values()] for row in rows])


def picture(rows: Sequence[Pictures]) -> Rgb:
    """The rows under their column titles."""
    resized = tiles(rows)
    return pictures.grid(list(resized), list(rows[0]), resized.shape[2:4])
