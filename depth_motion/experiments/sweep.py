"""Many runs of one config, with their scores side by side."""

import json
import statistics
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from depth_motion import settings
from depth_motion.evaluation import report
from depth_motion.evaluation.evaluator import score_split
from depth_motion.experiments import plots
from depth_motion.inference.predictor import Predictor, load
from depth_motion.io import checkpoints, files, images
from depth_motion.training.loop import train

Changes = Mapping[str, Any]


def sweep(
    config: ConfigDict, variants: Mapping[str, Changes], seeds: int, folder: Path
) -> dict[str, Any]:
    """Prints each variant's mean and spread over seeds, and writes JSON and figures."""
    configs = {name: settings.override(config, changes) for name, changes in variants.items()}
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in variants}
    for seed in range(config.seed, config.seed + seeds):  # So that a partial sweep has every row.
        for name, own in configs.items():
            seeded = settings.override(own, {"seed": seed})
            runs[name].append(
                trained_and_scored(seeded, folder / f"{name}_{seed}", {"sweep": {}})["sweep"]
            )
    summary = {name: _summarise(results) for name, results in runs.items()}
    files.write_json(folder / "sweep.json", {"summary": summary, "runs": runs})
    _plot(folder, runs, summary)
    _panel(folder, {name: folder / f"{name}_{config.seed}/eval/sweep.npz" for name in variants})
    print(f"{_table(summary, seeds)}\nWrote sweep.json and figures to {folder}")
    return summary


def trained_and_scored(
    config: ConfigDict, workdir: Path, scorings: Mapping[str, Changes]
) -> dict[str, Any]:
    """Finishes a run and scores it under each set of overrides, redoing nothing that is done."""
    train(config, workdir)
    step, results = checkpoints.latest_step(workdir), {}
    (workdir / "eval").mkdir(exist_ok=True)
    for name, changes in scorings.items():
        path = workdir / f"eval/{name}.json"
        about = json.loads(json.dumps([step, settings.override(config, changes).to_dict()]))
        if not path.exists() or files.read_json(path).get("about") != about:
            current = {
                k: v
                for k, v in settings.flatten(config).items()
                if k.startswith(("eval.", "stereo.", "data.root"))
            }
            predictor = load(workdir, current | dict(changes))
            result, rows = score_split(predictor)
            with files.replacing(path.with_suffix(".npz")) as partial:
                tiles = report.tiles(rows)
                np.savez_compressed(partial, allow_pickle=False, titles=list(rows[0]), tiles=tiles)
            metric, error = report.headline(result["scores"])
            result |= {
                "about": about,
                "metric": metric,
                "error": error,
                "seconds": _seconds_an_image(predictor),
            }
            files.write_json(path, result)
        results[name] = files.read_json(path)
    jax.clear_caches()  # Or every run's compiled programs would stay in memory.
    return results


def _seconds_an_image(predictor: Predictor) -> float | None:
    """Of the network alone. A matcher's time depends on the pair."""
    if predictor.task == "disparity":
        return None
    batch_size, seconds = predictor.config.eval.batch_size, []
    examples = [{"image": np.zeros((*predictor.size, 3), np.uint8)}] * batch_size
    for _ in range(5):
        start = time.perf_counter()
        predictor.run(examples, batch_size)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds) / batch_size


def _summarise(results: list[dict[str, Any]]) -> dict[str, Any]:
    """By row and metric, the mean and the sample deviation."""

    def spread(row: str, metric: str) -> dict[str, float]:
        values = [result["scores"][row][metric] for result in results]
        return {
            "mean": statistics.fmean(values),
            "deviation": statistics.stdev(values) if values[1:] else 0.0,
        }

    scores = {
        row: {m: spread(row, m) for m in metrics} for row, metrics in results[0]["scores"].items()
    }
    seconds = [result["seconds"] for result in results if result["seconds"]]
    return {"scores": scores, "metric": results[0]["metric"], "seconds": min(seconds, default=None)}


def _table(summary: Mapping[str, Any], seeds: int) -> str:
    """Each variant's leading row. With one variant, all its rows and how far it leads them."""
    rows = {name: next(iter(own["scores"].values())) for name, own in summary.items()}
    first, metrics = next(iter(summary.values())), list(next(iter(rows.values())))
    if len(summary) == 1:
        rows = {name: row for name, row in first["scores"].items() if list(row) == metrics}
    lead, width = next(iter(rows.values()))[first["metric"]]["mean"], max(map(len, rows))
    lines = [
        f"Mean and deviation over {seeds} seeds, then the first row's lead in {first['metric']}"
    ]
    lines.append(" " * width + "".join(f"{metric:>15}" for metric in metrics))
    for name, row in rows.items():
        cells = "".join(f"{row[m]['mean']:9.3f}±{row[m]['deviation']:5.3f}" for m in metrics)
        lines.append(
            f"{name:<{width}}{cells}{1 - lead / max(row[first['metric']]['mean'], 1e-12):8.1%}"
        )
    return "\n".join(lines)


def _plot(
    folder: Path, runs: Mapping[str, list[dict[str, Any]]], summary: Mapping[str, Any]
) -> None:
    first = next(iter(summary.values()))
    lead, metric = next(iter(first["scores"])), first["metric"]
    with plots.figure(folder / "seeds.png", "repetition", metric) as axes:
        for name, results in runs.items():
            rows = (
                [r for r, scores in first["scores"].items() if metric in scores]
                if len(runs) == 1
                else [lead]
            )
            for row in rows:
                errors = [result["scores"][row][metric] for result in results]
                axes.plot(
                    range(1, len(errors) + 1), errors, "o-", label=row if len(runs) == 1 else name
                )
        axes.locator_params(axis="x", integer=True)
    if first["seconds"]:
        metric = "rmse" if "rmse" in first["scores"][lead] else metric
        with plots.figure(folder / "time.png", "milliseconds an image", metric) as axes:
            for name, own in summary.items():
                place, score = 1000 * own["seconds"], own["scores"][lead][metric]
                axes.errorbar(place, score["mean"], score["deviation"], fmt="o")
                axes.annotate(f" {name}", (place, score["mean"]), fontsize="small")


def _panel(folder: Path, pictures: Mapping[str, Path]) -> None:
    """The input and the truth, then each variant's prediction in the same colours."""
    columns: dict[str, np.ndarray] = {}
    for name, path in pictures.items():
        with np.load(path, allow_pickle=False) as stored:
            titles, tiles = stored["titles"].tolist(), stored["tiles"].swapaxes(0, 1)
        shared = [0, next(i for i, title in enumerate(titles) if title.startswith("true"))]
        columns |= {titles[i]: tiles[i] for i in shared} | {name: tiles[1]}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    images.write_image(folder / "predictions.png", report.picture(rows))
