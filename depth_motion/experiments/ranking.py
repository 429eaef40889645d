"""Ranking training sets by their similarity to a user's images."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict

from depth_motion import runtime, settings
from depth_motion.data import selection, similarity
from depth_motion.io import files

Dataset = Mapping[str, str]  # Its data.name and data.root.
Row = dict[str, Any]

_COLUMNS = [f"{term}_{name}" for term in ("cross", "self") for name in similarity.MEASURES]


def rank(
    config: ConfigDict,
    target: Dataset,
    candidates: Mapping[str, Dataset],
    weights_file: Path | None = None,
    output: Path | None = None,
    all_measures: bool = False,
) -> list[Row]:
    """Prints the candidates from the best down, and returns them."""
    runtime.prepare()
    weights = _read_weights(weights_file) if weights_file else selection.EQUAL_WEIGHTS
    own = sample(config, target)
    samples = {name: sample(config, dataset) for name, dataset in candidates.items()}
    rows: list[Row] = []
    for name, values in zip(samples, selection.measure([own], samples)[0], strict=True):
        row: Row = {"score": float(values @ weights)}
        row |= zip(_COLUMNS, values.tolist(), strict=True)
        row |= similarity.other_measures(own, samples[name]) if all_measures else {}
        rows.append(row | {"images": len(samples[name]), "dataset": name})
    rows.sort(key=lambda row: -row["score"])
    _print(rows)
    if output:
        output.mkdir(parents=True, exist_ok=True)
        files.write_json(output / "ranking.json", {"weights": weights.tolist(), "ranking": rows})
    return rows


def sample(config: ConfigDict, dataset: Dataset, split: str = "train") -> similarity.Greys:
    """The images by which a dataset is compared."""
    return selection.sample(settings.override(config, dataset).data, split, config.seed)


def _read_weights(path: Path) -> Float[np.ndarray, "6"]:
    with files.reading(path, TypeError):
        return np.array(files.read_json(path)["both"]["weights"], float).reshape(6)


def _print(rows: list[Row]) -> None:
    print("  ".join(f"{key:>7}" for key in rows[0]))
    for *numbers, (_, name) in (row.items() for row in rows):
        print(*(f"{value:{max(len(key), 7)}.4g}" for key, value in numbers), name, sep="  ")
