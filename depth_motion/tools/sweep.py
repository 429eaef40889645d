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
from depth_motion.tools import plots, tables
from depth_motion.tools.runs import Changes, pictured, trained_and_scored
from depth_motion.tools.tables import Row, Spread
from depth_motion.tools.variants import planned, workdir

Series = dict[str, list[dict[str, float]]]  # By name, each seed's metrics.

_SCORING = "sweep"


def sweep(
    config: ConfigDict,
    variants: Mapping[str, Changes],
    seeds: int,
    folder: Path,
    split: str | None = None,
) -> dict[str, Any]:
    """Prints each variant's mean and spread over seeds, and writes tables, JSON and figures.

    By default they are scored on the split val.
    """
    plans = planned(config, variants, folder, split)
    runs: dict[str, list[Result]] = {name: [] for name in variants}
    for seed in range(config.seed, config.seed + seeds):  # So that a partial sweep has every row.
        for name, (own, own_split) in plans.items():
            seeded, scorings = settings.override(own, {"seed": seed}), {"eval.split": own_split}
            results = trained_and_scored(seeded, workdir(folder, name, seed), {_SCORING: scorings})
            runs[name].append(results[_SCORING])
    summary = {name: _summarise(results) for name, results in runs.items()}
    files.write_json(folder / "sweep.json", {"summary": summary, "runs": runs})
    rows, metric = _rows(runs), next(iter(summary.values()))["metric"]
    stem = "_".join(["sweep", *dict.fromkeys(own_split for _, own_split in plans.values())])
    _write_tables(folder / stem, rows, seeds)
    _plot_seeds(folder / "seeds.png", _compared(runs), metric)
    _plot_time(folder / "time.png", summary)
    _draw(folder / "predictions.png", {name: workdir(folder, name, config.seed) for name in plans})
    print(f"Mean and deviation over {seeds} seeds, then how much lower the first row's {metric} is")
    print(tables.as_text(rows, metric))
    print(f"Wrote {stem}.csv and .tex, sweep.json and figures to {folder}")
    return summary


def _summarise(results: list[Result]) -> dict[str, Any]:
    scores = {row: _spread([r["scores"][row] for r in results]) for row in results[0]["scores"]}
    seconds = [result["seconds"] for result in results if result["seconds"]]
    about = {"metric": results[0]["metric"], "scoring": _scoring(results[0])}
    return {"scores": scores, "seconds": min(seconds, default=None)} | about


def _spread(seeds: list[dict[str, float]]) -> Spread:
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


def _rows(runs: Mapping[str, list[Result]]) -> list[Row]:
    """The compared series, then the constant control of each way in which they were scored."""
    first = next(iter(runs.values()))
    rows = [
        Row(name, _spread(own), _scoring(runs.get(name, first)[0]))
        for name, own in _compared(runs).items()
    ]
    if len(runs) == 1:  # Its rows are the evaluation's own, with the control among them.
        return rows
    controls: dict[str, Row] = {}
    for name, results in runs.items():
        scoring = _scoring(results[0])
        if control := scoring["control"]:
            scores = _spread([result["scores"][control] for result in results])
            label = f"{control} ({name})" if controls else control
            controls.setdefault(repr((scoring, scores)), Row(label, scores, scoring))
    return [*rows, *controls.values()]


def _scoring(result: Result) -> dict[str, Any]:
    """What has to be stated with a score."""
    facts, share = dict(result["protocol"]), result["kept_back"]
    first = {key: facts.pop(key) for key in ("split", "dataset")}
    first |= {"protocol": facts.pop("name"), "images": result["images"]}
    first |= {"kept back from training": f"{share:.0%}"} if share else {}
    return first | facts | {"row": next(iter(result["scores"])), "control": result["control"]}


def _write_tables(stem: Path, rows: list[Row], seeds: int) -> None:
    for suffix, table in ((".csv", tables.as_csv), (".tex", tables.as_latex)):
        with files.replacing(stem.with_suffix(suffix)) as partial:
            partial.write_text(table(rows, seeds), encoding="utf-8")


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
    for name, run in workdirs.items():
        own = pictured(run, _SCORING)
        source, prediction, *others = own
        truth = next((title for title in others if title.startswith("true")), source)
        columns |= {source: own[source], truth: own[truth], name: own[prediction]}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=False)]
    images.write_image(path, report.picture(rows))
