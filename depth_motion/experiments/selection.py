"""Ranking training sets by similarity, and the experiment that fits the weights."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import numpy as np
from ml_collections import ConfigDict

from depth_motion import runtime, settings
from depth_motion.data import selection, similarity
from depth_motion.errors import UserError
from depth_motion.experiments import plots
from depth_motion.io import files

Dataset = Mapping[str, str]  # Its data.name and data.root.

_COLUMNS = [f"{term}_{name}" for term in ("cross", "self") for name in similarity.MEASURES]
_SHUFFLES = 200


def rank(
    config: ConfigDict,
    target: Dataset,
    candidates: Mapping[str, Dataset],
    weights_file: Path | None = None,
    output: Path | None = None,
    all_measures: bool = False,
) -> list[dict[str, Any]]:
    """Prints the candidates from the best down, and returns them."""
    runtime.prepare()
    weights = selection.EQUAL_WEIGHTS
    if weights_file:
        with files.reading(weights_file, TypeError):
            weights = np.array(files.read_json(weights_file)["both"]["weights"], float).reshape(6)
    own = _sample(config, target, "train")
    samples = {name: _sample(config, dataset, "train") for name, dataset in candidates.items()}
    rows: list[dict[str, Any]] = []
    for name, values in zip(samples, selection.measure([own], samples)[0], strict=True):
        row = {
            "score": float(values @ weights),
            **dict(zip(_COLUMNS, values.tolist(), strict=True)),
        }
        row |= similarity.other_measures(own, samples[name]) if all_measures else {}
        rows.append(row | {"images": len(samples[name]), "dataset": name})
    rows.sort(key=lambda row: -row["score"])
    print("  ".join(f"{key:>7}" for key in rows[0]))
    for *numbers, (_, name) in (row.items() for row in rows):
        print(*(f"{value:{max(len(key), 7)}.4g}" for key, value in numbers), name, sep="  ")
    if output:
        output.mkdir(parents=True, exist_ok=True)
        files.write_json(output / "ranking.json", {"weights": weights.tolist(), "ranking": rows})
    return rows


def fit(config: ConfigDict, sets: Mapping[str, Dataset], output: Path) -> dict[str, Any]:
    """Trains on each set, scores on each one's test split, and fits the weights. It resumes."""
    from depth_motion.experiments.sweep import trained_and_scored

    if len(sets) < 3:
        raise UserError("Fitting needs at least three datasets.")
    runtime.prepare()
    labels = _labels(sets)
    targets = [_sample(config, dataset, "test") for dataset in sets.values()]
    samples = {name: _sample(config, dataset, "train") for name, dataset in sets.items()}
    similarities = selection.measure(targets, samples)
    errors = np.zeros((len(sets), len(sets)))
    for column, (label, dataset) in enumerate(zip(labels, sets.values(), strict=True)):
        scorings = dict(zip(labels, sets.values(), strict=True))
        results = trained_and_scored(settings.override(config, dataset), output / label, scorings)
        errors[:, column] = [results[name]["error"] for name in labels]

    result: dict[str, Any] = {
        "sets": labels,
        "errors": errors.tolist(),
        "similarities": similarities.tolist(),
    }
    result |= _analyse(similarities, errors, config.seed)
    files.write_json(output / "result.json", result)
    _plot(output, labels, similarities, errors, np.array(result["both"]["weights"]))
    print(
        f"{result['pairs']} pairs; chance orders 50%; equal weights {result['equal_weights']:.0%}"
    )
    for terms in get_args(selection.Terms):
        own = result[terms]
        print(
            f"{terms:>5}: fitted {own['fitted']:.0%}, leaving one target out "
            f"{own['leave_one_out']:.0%} (p = {own['p_value']:.2f}), weights {own['weights']}"
        )
    print(f"Wrote {output / 'result.json'} and two plots")
    return result


def _analyse(
    similarities: selection.Similarities, errors: selection.Errors, seed: int
) -> dict[str, Any]:
    """The p-value is how often errors shuffled among the candidates are ordered as well."""

    def accuracy(weights: np.ndarray) -> float:
        right, pairs = selection.orderings(weights[None], similarities, errors)
        return float(right[0] / max(pairs, 1))

    rng = np.random.default_rng(seed)
    shuffled = [rng.permuted(errors, axis=1) for _ in range(_SHUFFLES)]
    pairs = selection.orderings(selection.EQUAL_WEIGHTS[None], similarities, errors)[1]
    result: dict[str, Any] = {"pairs": pairs, "equal_weights": accuracy(selection.EQUAL_WEIGHTS)}
    for terms in get_args(selection.Terms):
        weights = selection.fit(similarities, errors, terms)
        held_out = selection.leave_one_out(similarities, errors, terms)
        as_good = sum(selection.leave_one_out(similarities, x, terms) >= held_out for x in shuffled)
        result[terms] = {
            "weights": weights.tolist(),
            "fitted": accuracy(weights),
            "leave_one_out": held_out,
            "p_value": (as_good + 1) / (_SHUFFLES + 1),
        }
    return result


def _plot(
    output: Path,
    labels: list[str],
    similarities: selection.Similarities,
    errors: selection.Errors,
    weights: np.ndarray,
) -> None:
    right, pairs = selection.orderings(selection.weightings(), similarities, errors)
    with plots.figure(output / "accuracy.png", "weighting", "pairs ordered rightly, %") as axes:
        axes.plot(100 * right / max(pairs, 1), ".", markersize=2)
        axes.axhline(50, color="grey", label="chance")
    with plots.figure(output / "error.png", "weighted similarity", "error") as axes:
        for label, scores, own in zip(labels, similarities @ weights, errors, strict=True):
            order = scores.argsort()
            axes.plot(scores[order], own[order], "o-", label=f"target {label}")


def _sample(config: ConfigDict, dataset: Dataset, split: str) -> similarity.Greys:
    return selection.sample(settings.override(config, dataset).data, split, config.seed)


def _labels(sets: Mapping[str, Dataset]) -> list[str]:
    """Short names that differ and can name folders."""
    names = [
        re.sub(r"\W+", "_", Path(dataset["data.root"]).resolve().name) for dataset in sets.values()
    ]
    return [name if names.count(name) == 1 else f"{name}_{i}" for i, name in enumerate(names)]
