"""What a run tells its user: the plan, a progress bar or lines, and TensorBoard's summaries."""

import collections
import contextlib
import sys
import time
from collections.abc import Mapping
from pathlib import Path

import jax
from tensorboardX import summary
from tensorboardX.proto.event_pb2 import SessionLog

from depth_motion import progress
from depth_motion.io.images import Rgb
from depth_motion.training import cluster
from depth_motion.training.clock import Clock
from depth_motion.training.events import EventLog
from depth_motion.training.history import History

_BAR = "Training {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
_STEPS_BEFORE_PROFILE = 5


class Reporter:
    """Averages scalars between reports. Only the first process writes or prints them."""

    def __init__(
        self, folder: Path, step: int, clock: Clock, history: History, profile_steps: int = 0
    ) -> None:
        self._history = history
        self._clock, self._log = clock, EventLog(folder) if cluster.leads() else None
        if self._log:  # This hides what a killed run logged after its last checkpoint.
            restart = {"session_log": SessionLog(status=SessionLog.START)}
            self._log.write(step + 1, {"file_version": "brain.Event:2"}, restart)
        self._bar = progress.bar(
            not self._log, total=1, initial=clock.progress(step), bar_format=_BAR
        )
        self._trace, self._profile_steps, self._steps = contextlib.ExitStack(), profile_steps, 0
        self._sums: dict[str, float] = collections.defaultdict(float)
        self._count, self._since, self._has_forecast = 0, time.monotonic(), False

    def add(self, scalars: Mapping[str, float], done: float) -> None:
        """Takes one step's scalars, and the share of the run that is done."""
        self._count, self._steps = self._count + 1, self._steps + 1
        if self._log and self._profile_steps and self._steps == _STEPS_BEFORE_PROFILE:
            self._trace.enter_context(jax.profiler.trace(self._log.local))
        if self._steps == _STEPS_BEFORE_PROFILE + self._profile_steps:
            self._trace.close()
        for name, value in scalars.items():
            self._sums[name] += float(value)
        self._bar.update(max(done - self._bar.n, 0))

    def flush(self, step: int) -> None:
        """Writes the means since the last report."""
        if self._count:
            means = {name: total / self._count for name, total in self._sums.items()}
            rate = self._count / (time.monotonic() - self._since)
            means |= {"steps_per_second": rate, "input_wait_share": means.pop("input_wait") * rate}
            self.write(step, means)
            if self._log:
                self._announce(step, f"step {step}, loss {means['loss']:.4f}, {rate:.3g} steps/s")
        self._sums.clear()
        self._count, self._since = 0, time.monotonic()

    def write(self, step: int, scalars: Mapping[str, float]) -> None:
        """Adds to TensorBoard's curves, and to the history."""
        self._history.add(step, scalars)
        if self._log:
            self._log.write(step, *({"summary": summary.scalar(*own)} for own in scalars.items()))

    def say(self, line: str) -> None:
        """Prints after a pause in training, which the next rate of steps leaves out."""
        self._bar.write(line)
        sys.stdout.flush()
        self._since = time.monotonic()

    def show(self, step: int, panels: Mapping[str, Rgb]) -> None:
        """Writes pictures."""
        if self._log:
            images = (summary.image(*panel, dataformats="HWC") for panel in panels.items())
            self._log.write(step, *({"summary": image} for image in images))

    def close(self) -> None:
        """Ends the bar and completes the event file."""
        self._trace.close()
        self._bar.close()
        if self._log:
            self._log.close()

    def _announce(self, step: int, line: str) -> None:
        line += f", epoch {self._clock.epochs(step):.2f}"
        if forecast := self._clock.forecast(step):
            left, epochs = progress.duration(forecast[0]), forecast[1]
            line += f", {left} left"
            if not self._has_forecast:
                self._bar.write(f"Expected time: {left} more, for {epochs:.3g} epochs in all.")
                self._has_forecast = True
        self._bar.set_postfix_str(line)
        if self._bar.disable:  # A log file gets lines instead of a bar.
            print(line, flush=True)
