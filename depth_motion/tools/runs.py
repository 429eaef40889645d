"""One run of an experiment: trained, then scored, with nothing done twice."""

import json
import statistics
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import UInt8
from ml_collections import ConfigDict

from depth_motion import methods, settings
from depth_motion.compatibility import When, may_change
from depth_motion.evaluation import report
from depth_motion.evaluation.evaluator import Result, score_split
from depth_motion.inference.loading import load
from depth_motion.io import checkpoints, files
from depth_motion.tasks import TASKS
from depth_motion.tasks.predictor import Predictor
from depth_motion.training.loop import train

Changes = Mapping[str, Any]


def trained_and_scored(
    config: ConfigDict, workdir: Path, scorings: Mapping[str, Changes]
) -> dict[str, Result]:
    """Finishes a run and scores it under each set of overrides, into `eval/NAME.json`."""
    train(config, workdir)
    step, results = checkpoints.latest_step(workdir), {}
    own, when = methods.build(config).may_change, When.RESUMING | When.LOADING
    # These win over the checkpoint's. The rest of `data` stays as training has settled it.
    current = {
        key: value
        for key, value in settings.flatten(config).items()
        if key == "data.root" or (may_change(key, when, own) and not key.startswith("data."))
    }
    (workdir / "eval").mkdir(exist_ok=True)
    for name, changes in scorings.items():
        path = workdir / f"eval/{name}.json"
        about = json.loads(json.dumps([step, settings.override(config, changes).to_dict()]))
        if not path.exists() or files.read_json(path).get("about") != about:
            result = _score(
                load(workdir, {**current, **changes}, even_if_unfit=True), path.with_suffix(".npz")
            )
            files.write_json(path, result | {"about": about})
        results[name] = files.read_json(path)
    jax.clear_caches()  # Or every run's compiled programs would stay in memory.
    return results


def pictured(workdir: Path, scoring: str) -> dict[str, UInt8[np.ndarray, "rows h w 3"]]:
    """By title, the columns of pictures that a scoring drew."""
    with np.load(workdir / f"eval/{scoring}.npz", allow_pickle=False) as stored:
        return dict(zip(stored["titles"].tolist(), stored["tiles"].swapaxes(0, 1), strict=True))


def _score(predictor: Predictor, pictures: Path) -> Result:
    result, rows = score_split(predictor)
    with files.replacing(pictures) as partial:
        titles, tiles = list(rows[0]), report.tiles(rows)
        np.savez_compressed(partial, allow_pickle=False, titles=titles, tiles=tiles)
    task, scores = TASKS[predictor.task], result["scores"]
    lead = report.lead(scores)
    metric = task.metric if task.metric in lead else next(iter(lead))  # A protocol's own.
    return result | {
        "metric": metric,
        "error": lead[metric],
        "control": task.control if task.control in scores else None,
        "kept_back": predictor.config.data.validation,
        "seconds": _seconds_an_image(predictor),
    }


def _seconds_an_image(predictor: Predictor) -> float | None:
    """Of the network alone. A matcher's time depends on the pair."""
    if TASKS[predictor.task].takes_pairs:
        return None
    batch_size, seconds = predictor.config.eval.batch_size, []
    examples = [{"image": np.zeros((*predictor.size, 3), np.uint8)}] * batch_size
    for _ in range(5):
        start = time.perf_counter()
        predictor.run(examples, batch_size)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds) / batch_size
