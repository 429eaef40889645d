"""Many runs of one config, with their scores side by side."""

import statistics
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from depth_motion import settings
from depth_motion.evaluation import report
from depth_motion.evaluation.evaluator import Result
from depth_motion.io import files, images
from depth_motion.tools import plots
from depth_motion.tools.runs import Changes, pictured, trained_and_scored

Series = dict[str, list[dict[str, float]]]  # By name, each seed's metrics.

_SCORING = "sweep"


def sweep(
    config: ConfigDict, variants: Mapping[str, Changes], seeds: int, folder: Path
) -> dict[str, Any]:
    """Prints each variant's mean and spread over seeds, and writes JSON and figures."""
    configs = {name: settings.override(config, changes) for name, changes in variants.items()}
    runs: dict[str, list[Result]] = {name: [] for name in variants}
    for seed in range(config.seed, config.seed + seeds):  # So that a partial sweep has every row.
        for name, own in configs.items():
            seeded, workdir = settings.override(own, {"seed": seed}), folder / f"{name}_{seed}"
            runs[name].append(trained_and_scored(seeded, workdir, {_SCORING: {}})[_SCORING])
    summary = {name: _summarise(results) for name, results in runs.items()}
    files.write_json(folder / "sweep.json", {"summary": summary, "runs": runs})
    series, metric = _compared(runs), next(iter(summary.values()))["metric"]
    _plot_seeds(folder / "seeds.png", series, metric)
    _plot_time(folder / "time.png", summary)
    _draw(folder / "predictions.png", {name: folder / f"{name}_{config.seed}" for name in variants})
    print(f"Mean and deviation over {seeds} seeds, then the first row's lead in {metric}")
    print(f"{_table(series, metric)}\nWrote sweep.json and figures to {folder}")
    return summary


def _summarise(results: list[Result]) -> dict[str, Any]:
    scores = {row: _spread([r["scores"][row] for r in results]) for row in results[0]["scores"]}
    seconds = [result["seconds"] for result in results if result["seconds"]]
    return {"scores": scores, "metric": results[0]["metric"], "seconds": min(seconds, default=None)}


def _spread(seeds: list[dict[str, float]]) -> dict[str, dict[str, float]]:
    """By metric, the mean and the sample deviation."""
    by_metric = {metric: [own[metric] for own in seeds] for metric in seeds[0]}
    return {
        metric: {"mean": statistics.fmean(x), "deviation": statistics.stdev(x) if x[1:] else 0.0}
        for metric, x in by_metric.items()
    }


def _compared(runs: Mapping[str, list[Result]]) -> Series:
    """Each variant's leading row; or with one variant, that row and the baselines beside it."""
    first, *others = runs.values()
    if others:
        return {name: [report.lead(r["scores"]) for r in results] for name, results in runs.items()}
    return {row: [r["scores"][row] for r in first] for row in report.comparable(first[0]["scores"])}


def _table(series: Series, metric: str) -> str:
    rows = {name: _spread(seeds) for name, seeds in series.items()}
    first, width = next(iter(rows.values())), max(map(len, rows))
    lines = [" " * width + "".join(f"{name:>15}" for name in first)]
    for name, row in rows.items():
        cells = "".join(f"{row[m]['mean']:9.3f}±{row[m]['deviation']:5.3f}" for m in first)
        lead = 1 - first[metric]["mean"] / max(row[metric]["mean"], 1e-12)
        lines.append(f"{name:<{width}}{cells}{lead:8.1%}")
    return "\n".join(lines)


def _plot_seeds(path: Path, series: Series, metric: str) -> None:
    with plots.figure(path, "repetition", metric) as axes:
        for name, seeds in series.items():
            axes.plot(range(1, len(seeds) + 1), [own[metric] for own in seeds], "o-", label=name)
        axes.locator_params(axis="x", integer=True)


def _plot_time(path: Path, summary: Mapping[str, Any]) -> None:
    first = next(iter(summary.values()))
    if not first["seconds"]:
        return
    metric = "rmse" if "rmse" in report.lead(first["scores"]) else first["metric"]
    with plots.figure(path, "milliseconds an image", metric) as axes:
        for name, own in summary.items():
            place, score = 1000 * own["seconds"], report.lead(own["scores"])[metric]
            axes.errorbar(place, score["mean"], score["deviation"], fmt="o")
            axes.annotate(f" {name}", (place, score["mean"]), fontsize="small")


def _draw(path: Path, workdirs: Mapping[str, Path]) -> None:
    """The input and the truth, then each variant's prediction in the same colours."""
    columns: dict[str, np.ndarray] = {}
    for name, workdir in workdirs.items():
        own = pictured(workdir, _SCORING)
        source, prediction, *others = own
        truth = next(title for title in others if title.startswith("true"))
        columns |= {source: own[source], truth: own[truth], name: own[prediction]}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    images.write_image(path, report.picture(rows))
