"""The experiment that fits the weights by which training sets are ranked."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import numpy as np
from ml_collections import ConfigDict

from depth_motion import runtime, settings
from depth_motion.errors import UserError
from depth_motion.io import files
from depth_motion.tools import plots, runs, training_sets
from depth_motion.tools.training_sets import EQUAL_WEIGHTS, Dataset, Errors, Similarities, Terms

_SHUFFLES = 200


def fit(config: ConfigDict, sets: Mapping[str, Dataset], output: Path) -> dict[str, Any]:
    """Trains on each set, scores on each one's test split, and fits the weights. It resumes."""
    if len(sets) < 3:
        raise UserError("Fitting needs at least three datasets.")
    runtime.prepare()
    targets = [training_sets.sample(config, dataset, "test") for dataset in sets.values()]
    samples = {name: training_sets.sample(config, dataset) for name, dataset in sets.items()}
    similarities = training_sets.measure(targets, samples)
    labels = _labels(sets)
    errors = _errors(config, dict(zip(labels, sets.values(), strict=True)), output)
    result = {"sets": labels, "errors": errors.tolist(), "similarities": similarities.tolist()}
    analysis = _analyse(similarities, errors, config.seed)
    files.write_json(output / "result.json", result | analysis)
    _plot(output, labels, similarities, errors, np.array(analysis["both"]["weights"]))
    _print(analysis)
    print(f"Wrote {output / 'result.json'} and two plots")
    return result | analysis


def _errors(config: ConfigDict, sets: Mapping[str, Dataset], output: Path) -> Errors:
    columns = []
    for label, dataset in sets.items():
        results = runs.trained_and_scored(settings.override(config, dataset), output / label, sets)
        columns.append([results[target]["error"] for target in sets])
    return np.array(columns, float).T


def _print(analysis: Mapping[str, Any]) -> None:
    pairs, unfitted = analysis["pairs"], analysis["equal_weights"]
    print(f"{pairs} pairs; chance orders 50%; equal weights {unfitted:.0%}")
    for terms in get_args(Terms):
        own = analysis[terms]
        print(
            f"{terms:>5}: fitted {own['fitted']:.0%}, leaving one target out "
            f"{own['leave_one_out']:.0%} (p = {own['p_value']:.2f}), weights {own['weights']}"
        )


def _analyse(similarities: Similarities, errors: Errors, seed: int) -> dict[str, Any]:
    """The p-value is how often errors shuffled among the candidates are ordered as well."""

    def accuracy(weights: np.ndarray) -> float:
        right, pairs = training_sets.orderings(weights[None], similarities, errors)
        return float(right[0] / max(pairs, 1))

    rng = np.random.default_rng(seed)
    shuffled = [rng.permuted(errors, axis=1) for _ in range(_SHUFFLES)]
    pairs = training_sets.orderings(EQUAL_WEIGHTS[None], similarities, errors)[1]
    result: dict[str, Any] = {"pairs": pairs, "equal_weights": accuracy(EQUAL_WEIGHTS)}
    for terms in get_args(Terms):
        weights = training_sets.fit(similarities, errors, terms)
        held_out = training_sets.leave_one_out(similarities, errors, terms)
        as_good = sum(
            training_sets.leave_one_out(similarities, x, terms) >= held_out for x in shuffled
        )
        result[terms] = {
            "weights": weights.tolist(),
            "fitted": accuracy(weights),
            "leave_one_out": held_out,
            "p_value": (as_good + 1) / (_SHUFFLES + 1),
        }
    return result


def _plot(
    output: Path, labels: list[str], similarities: Similarities, errors: Errors, weights: np.ndarray
) -> None:
    right, pairs = training_sets.orderings(training_sets.weightings(), similarities, errors)
    with plots.figure(output / "accuracy.png", "weighting", "pairs ordered rightly, %") as axes:
        axes.plot(100 * right / max(pairs, 1), ".", markersize=2)
        axes.axhline(50, color="grey", label="chance")
    with plots.figure(output / "error.png", "weighted similarity", "error") as axes:
        for label, scores, own in zip(labels, similarities @ weights, errors, strict=True):
            order = scores.argsort()
            axes.plot(scores[order], own[order], "o-", label=f"target {label}")


def _labels(sets: Mapping[str, Dataset]) -> list[str]:
    """Short names that differ and can name folders."""
    roots = [Path(dataset["data.root"]).resolve() for dataset in sets.values()]
    names = [re.sub(r"\W+", "_", root.name) for root in roots]
    return [name if names.count(name) == 1 else f"{name}_{i}" for i, name in enumerate(names)]
