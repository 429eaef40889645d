"""The progress bar and TensorBoard."""

import collections
import contextlib
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
from tensorboardX import summary
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tqdm.auto import tqdm

from depth_motion.errors import explaining
from depth_motion.io.images import Rgb

_BAR = "Training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
_STEPS_BEFORE_PROFILE = 5


class Reporter:
    """Averages scalars between reports. Only the first process writes or prints them."""

    def __init__(self, folder: Path, step: int, progress: float, profile_steps: int = 0) -> None:
        self._folder, self._leads = str(folder), jax.process_index() == 0
        # Not a SummaryWriter: when the disk is full its thread dies, and training then hangs.
        self._writer = None
        if self._leads:
            folder.mkdir(exist_ok=True)
            self._writer = EventsWriter(str(folder / "events"))
        # This hides what a killed run logged after its last checkpoint.
        self._write(step + 1, file_version="brain.Event:2")
        self._write(step + 1, session_log=SessionLog(status=SessionLog.START))
        hidden = None if self._leads else True
        self._bar = tqdm(total=1.0, initial=progress, bar_format=_BAR, disable=hidden, smoothing=0)
        self._trace, self._profile_steps, self._steps = contextlib.ExitStack(), profile_steps, 0
        self._sums: dict[str, float] = collections.defaultdict(float)
        self._count, self._since = 0, time.monotonic()

    def add(self, scalars: Mapping[str, float], progress: float) -> None:
        """Takes one step's scalars."""
        self._count, self._steps = self._count + 1, self._steps + 1
        if self._profile_steps and self._steps == _STEPS_BEFORE_PROFILE:
            self._trace.enter_context(jax.profiler.trace(self._folder))
        if self._steps == _STEPS_BEFORE_PROFILE + self._profile_steps:
            self._trace.close()
        for name, value in scalars.items():
            self._sums[name] += float(value)
        self._bar.update(max(progress - self._bar.n, 0))

    def flush(self, step: int) -> None:
        """Writes the means since the last report."""
        if not self._count:
            return
        means = {name: total / self._count for name, total in self._sums.items()}
        rate = self._count / (time.monotonic() - self._since)
        means |= {"steps_per_second": rate, "input_wait_share": means.pop("input_wait") * rate}
        for name, value in means.items():
            self._write(step, summary=summary.scalar(name, value))
        line = f"step {step}, loss {means['loss']:.4f}, {rate:.1f} steps/s"
        self._bar.set_postfix_str(line)
        if self._bar.disable and self._leads:  # A log file gets lines instead of a bar.
            print(line, flush=True)
        self._sums.clear()
        self._count, self._since = 0, time.monotonic()

    def show(self, step: int, panels: Mapping[str, Rgb]) -> None:
        """Writes pictures."""
        for name, panel in panels.items():
            self._write(step, summary=summary.image(name, panel, dataformats="HWC"))

    def close(self) -> None:
        """Ends the bar and completes the event file."""
        self._trace.close()
        self._bar.close()
        if self._writer:
            with contextlib.suppress(OSError):  # Every event was flushed, or has failed already.
                self._writer.close()

    def _write(self, step: int, **content: Any) -> None:
        if self._writer:
            with explaining(f"Cannot write to {self._folder} ({{cause}})."):
                self._writer.write_event(Event(wall_time=time.time(), step=step, **content))
                self._writer.flush()
