"""Scoring the split val during training, and knowing the best checkpoint."""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import Any

from absl import logging
from ml_collections import ConfigDict

from depth_motion.errors import UserError, explaining
from depth_motion.evaluation import report
from depth_motion.evaluation.evaluator import Result, score_split
from depth_motion.inference.loading import from_checkpoint
from depth_motion.io.checkpoints import Record
from depth_motion.methods.contract import Params
from depth_motion.tasks.contract import Task
from depth_motion.training import held_back
from depth_motion.training.clock import Clock
from depth_motion.training.reporting import Reporter

# Unless train.validations says how often: so many chances, and the share of the time to be had.
_CHANCES, _TIME_SHARE = 20, 0.03
# Until one has been timed: a CPU's seconds to compile a model, and to prepare and score an image.
_SECONDS_AT_FIRST, _SECONDS_A_WEIGHT, _SECONDS_AN_IMAGE = 1.5, 4e-7, 0.1


class Validator:
    """Every process stops at the same steps. The first decides whether to score, and scores."""

    def __init__(self, config: ConfigDict, task: Task, clock: Clock, record: Record | None) -> None:
        self._config, self._task, self._clock = config, task, clock
        self._is_automatic = config.train.validations is None
        self._chances = _CHANCES if self._is_automatic else config.train.validations
        self._passed = self._chances_by(clock.progress(record["step"] if record else 0))
        self._best: Record | None = (record or {}).get("best")
        self._seconds: list[float] = (record or {}).get("validation_seconds", [])
        self._images = 0  # With none, this process scores nothing.
        self._first_seconds = 0.0
        self._function: Callable[..., Any] | None = None

    def plan(self, weights: int) -> str:
        """In the first process: finds what there is to score, and describes it."""
        if not self._chances:
            return "No validation: config.train.validations is 0."
        try:
            images, caveat = held_back.survey(self._config, self._task)
        except UserError as reason:
            return f"No validation: {str(reason).rstrip('.')}."
        self._images = min(images, self._config.train.validation_images or images)
        compiling = _SECONDS_AT_FIRST + _SECONDS_A_WEIGHT * weights
        self._first_seconds = compiling + _SECONDS_AN_IMAGE * self._images
        often = f"up to {self._chances} times, within {_TIME_SHARE:.0%} of the time"
        often = often if self._is_automatic else f"{self._chances} times"
        some = f"{self._images:,} of " * (self._images < images)
        what = f"{self._task.metric} on {some}the {images:,} images of the split val"
        return f"Validation: {what}, {often}. {caveat}".strip()

    def has_chance(self, progress: float) -> bool:
        """Given the progress that all processes agree on, all get the same answer."""
        before, self._passed = self._passed, max(self._passed, self._chances_by(progress))
        return self._passed > before

    def takes_chance(self) -> bool:
        """Whether this process should score now."""
        if not (self._images and self._is_automatic):
            return bool(self._images)
        is_last = self._passed == self._chances
        if is_last and (self._seconds or self._config.data.validation):
            return True  # The last checkpoint has to compete, and data was kept back for this.
        each = self._seconds[-1] if self._seconds else self._first_seconds
        to_come = each if is_last else 2 * each  # Leaving room for the last.
        return sum(self._seconds) + to_come <= _TIME_SHARE * self._clock.seconds

    def score(self, record: Record, params: Params, reporter: Reporter) -> None:
        """Scores what is about to be saved. A failure ends validation, and never the training."""
        started, step = time.monotonic(), record["step"]
        try:
            with explaining("{cause}"):
                result, picture = self._score(record, params)
        except UserError as error:
            logging.warning("Validation failed, and training goes on without it: %s", error)
            self._images = 0
            return
        self._seconds = [*self._seconds, time.monotonic() - started]
        reporter.write(step, {f"val/{k}": x for k, x in report.lead(result["scores"]).items()})
        reporter.show(step, {"val": picture})
        reporter.say(self._compare(step, result))

    def stored(self) -> Record:
        """For a checkpoint's record, so that a resumed run knows what this one does."""
        best = {"best": self._best} if self._best else {}
        return best | ({"validation_seconds": self._seconds} if self._seconds else {})

    def verdict(self) -> str | None:
        """For the end of a run."""
        if best := self._best:
            score = f"{best['metric']} {best['error']:.4f}"
            return f"Best on val: step {best['step']}, with {score}. --step=best opens it."
        if self._images and self._is_automatic and not self._seconds:
            return "The run was too short to validate. --config.train.validations=N insists."
        return None

    def _chances_by(self, progress: float) -> int:
        return math.floor(progress * self._chances + 1e-9)

    def _score(self, record: Record, params: Params) -> tuple[Result, Any]:
        config = self._config.to_dict()
        config["eval"]["split"], config["data"]["val_images"] = "val", self._images
        predictor = self._task.for_validation(
            from_checkpoint(record | {"config": config}, params, None)
        )
        self._function = self._function or predictor.function  # Which is compiled once.
        result, rows = score_split(dataclasses.replace(predictor, function=self._function))
        return result, report.picture(rows)

    def _compare(self, step: int, result: Result) -> str:
        """Notes a new best, and describes the result."""
        metric, scores = self._task.metric, result["scores"]
        row, error = next(iter(scores)), report.lead(scores)[metric]
        about = {"protocol": result["protocol"]["name"], "images": result["images"], "row": row}
        if self._best and any(self._best[key] != value for key, value in about.items()):
            logging.warning("Validation has changed, so the best checkpoint is chosen afresh.")
            self._best = None
        if error < (self._best["error"] if self._best else math.inf):  # NaN is never less.
            self._best = {"step": step, "metric": metric, "error": error} | about
        best = self._best and f"; best {self._best['error']:.4f} at step {self._best['step']}"
        return (
            f"step {step}, val {metric} {error:.4f} ({row}, {about['images']} images){best or ''}"
        )


def check(config: ConfigDict) -> None:
    """Refuses what `train.validations`, which may be unset, does not refuse by its type."""
    if type(count := config.train.validations) not in (int, type(None)):
        raise UserError(f"config.train.validations takes a whole number, not {count!r}.")
