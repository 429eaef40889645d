"""Scoring a run's checkpoints as they appear."""

import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from depth_motion.errors import UserError
from depth_motion.evaluation import report
from depth_motion.evaluation.evaluator import evaluate_predictor
from depth_motion.inference.loading import from_checkpoint
from depth_motion.io import checkpoints, files, packed
from depth_motion.tasks import TASKS

_POLL_SECONDS = 2.0


def follow(workdir: str | Path, overrides: Mapping[str, Any]) -> None:
    """Keeps a history of the scores, until the run has finished.

    On the split val, and only there, the best checkpoint is copied to the workdir `best`.
    """
    packed.refuse_as_run(workdir)
    folder, scored = files.location(workdir), None
    print(f"Following {folder}", flush=True)
    while True:
        if not (checkpoint := _next_checkpoint(folder, scored)):
            time.sleep(_POLL_SECONDS)
            continue
        record, params = checkpoint
        predictor = from_checkpoint(record, params, overrides)
        result, metric = evaluate_predictor(predictor, folder), TASKS[predictor.task].metric
        protocol, scored = result["protocol"], record["step"]
        path = folder / f"eval/{protocol['name']}_{protocol['split']}_history.json"
        history = files.read_json(path) if path.exists() else {}
        if protocol["split"] == "val":
            errors = [report.lead(scores)[metric] for scores in history.values()]
            if report.lead(result["scores"])[metric] < min(errors, default=math.inf):
                checkpoints.write_model(folder / "best", record, params)
        files.write_json(path, history | {str(scored): result["scores"]})
        if record.get("finished", True):
            return


def _next_checkpoint(workdir: Path, scored: int | None) -> tuple[checkpoints.Record, Any] | None:
    if (step := checkpoints.latest_step(workdir)) in (None, scored):
        return None
    try:
        return checkpoints.read_model(workdir)
    except UserError:
        if checkpoints.latest_step(workdir) == step:
            raise
        return None  # The trainer removed it for a newer one while it was being read.
