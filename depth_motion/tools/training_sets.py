"""Choosing a training set: ranking candidates by their weighted similarity to a user's images."""

import itertools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict

from depth_motion import runtime, settings
from depth_motion.data import datasets, transforms
from depth_motion.data.sources import Frame
from depth_motion.errors import UserError
from depth_motion.io import files, images
from depth_motion.threads import in_parallel
from depth_motion.tools import similarity

Dataset = Mapping[str, str]  # Its data.name and data.root.
Row = dict[str, Any]

_COLUMNS = [f"{term}_{name}" for term in ("cross", "self") for name in similarity.MEASURES]
# The three measures between the target and a candidate, then the three within the candidate.
Similarities = Float[np.ndarray, "targets candidates 6"]
Errors = Float[np.ndarray, "targets candidates"]
Terms = Literal["both", "cross", "self"]

SAMPLES = 100
EQUAL_WEIGHTS = np.full(6, 1 / 3)
_TRIPLES = np.array([t for t in itertools.product(range(11), repeat=3) if sum(t) == 10]) / 10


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
    weights = _read_weights(weights_file) if weights_file else EQUAL_WEIGHTS
    own = sample(config, target)
    samples = {name: sample(config, dataset) for name, dataset in candidates.items()}
    rows: list[Row] = []
    for name, values in zip(samples, measure([own], samples)[0], strict=True):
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


def _read_weights(path: Path) -> Float[np.ndarray, "6"]:
    with files.reading(path, TypeError):
        return np.array(files.read_json(path)["both"]["weights"], float).reshape(6)


def _print(rows: list[Row]) -> None:
    print("  ".join(f"{key:>7}" for key in rows[0]))
    for *numbers, (_, name) in (row.items() for row in rows):
        print(*(f"{value:{max(len(key), 7)}.4g}" for key, value in numbers), name, sep="  ")


def sample(config: ConfigDict, dataset: Dataset, split: str = "train") -> similarity.Greys:
    """Up to SAMPLES of any dataset's images, grey and square. Nothing has to be prepared."""
    data = settings.override(config, dataset).data
    source, request = datasets.make_request(data, split)
    rng, kept = np.random.default_rng(config.seed), list[Callable[[], Frame]]()
    shots = source.shots(request, datasets.downloads(data))
    for count, read in enumerate(read for shot in shots for read in shot.readers):
        if count < SAMPLES:  # Reservoir sampling, since a video's length is not known.
            kept.append(read)
        elif (place := rng.integers(count + 1)) < SAMPLES:
            kept[place] = read
    if not kept:
        raise UserError(f"{request.root} has no {split} images. {source.help}")

    def thumbnail(read: Callable[[], Frame]) -> np.ndarray:
        return transforms.resize_image(images.to_grey(read()["image"]), (similarity.SIDE,) * 2)

    return np.stack(list(in_parallel(thumbnail, kept)))


def measure(
    targets: list[similarity.Greys], candidates: Mapping[str, similarity.Greys]
) -> Similarities:
    """Every target against every candidate."""
    for name, own in candidates.items():
        if len(own) < 2:
            raise UserError(f"{name} has one training image; self-similarity needs two.")
    inner = [similarity.within(own) for own in candidates.values()]
    cross = [[similarity.between(target, own) for own in candidates.values()] for target in targets]
    return np.concatenate([cross, [inner] * len(targets)], -1)


def weightings(terms: Terms = "both") -> Float[np.ndarray, "weightings 6"]:
    """In tenths: 66 for either term alone, and 4,356 for both."""
    cross, own = (
        _TRIPLES if terms in ("both", term) else np.zeros((1, 3)) for term in ("cross", "self")
    )
    return np.array([np.r_[a, b] for a in cross for b in own])


def orderings(
    weights: Float[np.ndarray, "weightings 6"], similarities: Similarities, errors: Errors
) -> tuple[Float[np.ndarray, " weightings"], int]:
    """How many pairs of candidates obey "more similar, less error", and how many pairs there are.

    Pairs with equal errors are dropped, and tied scores count as wrong.
    """
    i, j = np.triu_indices(errors.shape[1], 1)
    worse = errors[:, i] - errors[:, j]
    more_similar = (similarities[:, i] - similarities[:, j]) @ weights.T
    return (np.sign(worse)[..., None] * more_similar < -1e-12).sum((0, 1)), int((worse != 0).sum())


def fit(
    similarities: Similarities, errors: Errors, terms: Terms = "both"
) -> Float[np.ndarray, "6"]:
    """The weighting that orders the most pairs; among equals, the nearest to uniform."""
    grid = weightings(terms)
    right, _ = orderings(grid, similarities, errors)
    return grid[np.lexsort((np.square(grid - EQUAL_WEIGHTS).sum(1), -right))[0]]


def leave_one_out(similarities: Similarities, errors: Errors, terms: Terms = "both") -> float:
    """The share of pairs ordered rightly, for each target by weights fitted on the others."""
    counts = []
    for target in np.eye(len(errors), dtype=bool):
        weights = fit(similarities[~target], errors[~target], terms)
        right, pairs = orderings(weights[None], similarities[target], errors[target])
        counts.append((right[0], pairs))
    right, pairs = np.sum(counts, 0)
    return float(right / max(pairs, 1))
