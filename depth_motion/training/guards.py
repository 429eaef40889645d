"""Stops runs that have gone wrong from passing for good ones."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

from absl import logging

from depth_motion.errors import UserError

_MAX_SKIPPED_IN_A_ROW = 10


def count_skipped(in_a_row: int, step: int, skipped: bool) -> int:
    """Reports a step that was not finite, and gives up after too many in a row."""
    if not skipped:
        return 0
    logging.warning("Step %d had a loss or gradient that is not finite, and was skipped.", step)
    if in_a_row + 1 >= min(_MAX_SKIPPED_IN_A_ROW, step):
        raise UserError(
            f"The loss or its gradient was not finite for {in_a_row + 1} steps in a row, up to "
            f"step {step}. No checkpoint holds them. Try a lower config.train.learning_rate."
        )
    return in_a_row + 1


@contextlib.contextmanager
def noticing(*numbers: signal.Signals) -> Iterator[Callable[[], int]]:
    """Defers signals, so that a step and a save can finish. Yields what tells the last, or 0."""
    received = [0]

    def notice(number: int, _: object) -> None:
        if number == received[-1] == signal.SIGINT:  # A second Ctrl-C does not wait.
            raise KeyboardInterrupt
        received.append(number)

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # Only it may handle signals.
            for number in numbers:
                before = signal.signal(number, notice) or signal.SIG_DFL
                stack.callback(signal.signal, number, before)
        yield lambda: received[-1]
