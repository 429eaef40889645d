"""A run's length, in epochs, steps or minutes."""

import math
import time

from ml_collections import ConfigDict


def steps_an_epoch(config: ConfigDict, examples: int) -> float:
    """An epoch is one pass of fresh examples, so echoing makes it longer."""
    return examples / config.train.batch_size * config.data.echo


def planned_steps(config: ConfigDict, examples: int) -> int:
    """`train.num_steps`, or else what `train.epochs` comes to."""
    train, echo = config.train, config.data.echo
    batches = math.ceil(round(train.epochs * steps_an_epoch(config, examples) / echo, 6))
    return train.num_steps or max(batches * echo, train.min_steps)


class Clock:
    """Says how far a run has come, from 0 to 1. Minutes win over steps when both are set."""

    def __init__(
        self,
        num_steps: int,
        minutes: float,
        started: float,
        seconds_before: float = 0.0,
        steps_an_epoch: float = 1.0,
    ) -> None:
        """`started` is on `time.monotonic`; `seconds_before` were spent by earlier processes."""
        self._num_steps, self._limit = num_steps, 60 * minutes
        self._steps_an_epoch, self._first_step = steps_an_epoch, 0
        self._origin = started - seconds_before
        self._resumed_at = seconds_before / self._limit if minutes else 0.0
        self._running_since: float | None = None

    @property
    def seconds(self) -> float:
        """Spent on this run so far, start-up included."""
        return time.monotonic() - self._origin

    def start_schedule(self, step: int = 0) -> None:
        """Call once the step is compiled. Start-up shortens the schedule; it skips none of it."""
        self._running_since, self._first_step = self.seconds, step

    def progress(self, step: int) -> float:
        """The share of the schedule that is done before this step. At 1 the run is over."""
        if not self._limit:
            return min(step / self._num_steps, 1.0)
        if self._running_since is None:
            return min(self._resumed_at, 1.0)
        if self.seconds >= self._limit:
            return 1.0
        done = (self.seconds - self._running_since) / (self._limit - self._running_since)
        return self._resumed_at + (1 - self._resumed_at) * done

    def epochs(self, step: float) -> float:
        """The passes over the data that so many steps make."""
        return step / self._steps_an_epoch

    def forecast(self, step: int) -> tuple[float, float] | None:
        """At the pace so far, the seconds that are left and the epochs at the end."""
        if self._running_since is None or step <= self._first_step:
            return None
        pace = (self.seconds - self._running_since) / (step - self._first_step)
        left = self._limit - self.seconds if self._limit else (self._num_steps - step) * pace
        return max(left, 0), self.epochs(step + max(left, 0) / pace)

    def describe(self) -> str:
        """The length, for the user."""
        if self._limit:
            return f"for {self._limit / 60:g} min"
        return f"for {self.epochs(self._num_steps):.3g} epochs ({self._num_steps:,} steps)"
