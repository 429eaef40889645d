"""A run's length, in steps or in minutes."""

import time


class Clock:
    """Says how far a run has come, from 0 to 1. Minutes win over steps when both are set."""

    def __init__(
        self, num_steps: int, minutes: float, started: float, seconds_before: float = 0.0
    ) -> None:
        """`started` is on `time.monotonic`; `seconds_before` were spent by earlier processes."""
        self._num_steps, self._limit = num_steps, 60 * minutes
        self._origin = started - seconds_before
        self._resumed_at = seconds_before / self._limit if minutes else 0.0
        self._running_since: float | None = None

    @property
    def seconds(self) -> float:
        """Spent on this run so far, start-up included."""
        return time.monotonic() - self._origin

    def start_schedule(self) -> None:
        """Call once the step is compiled. Start-up shortens the schedule; it skips none of it."""
        self._running_since = self.seconds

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


class Every:
    """Is due once in each period of time."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._last = seconds, time.monotonic()

    def due(self) -> bool:
        """Whether a period has passed since this was last due."""
        if time.monotonic() - self._last < self._seconds:
            return False
        self._last = time.monotonic()
        return True
