"""TensorBoard's event files, on a disk or in a bucket."""

import contextlib
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event

from depth_motion.errors import explaining
from depth_motion.io import buckets, files
from depth_motion.progress import Every

_UPLOAD_SECONDS = 30.0
_PART_BYTES = 2**18  # An object cannot be appended to, so a bucket gets the log in parts.


class EventLog:
    """Not a SummaryWriter: when the disk is full its thread dies, and training then hangs."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._uploads, self._parts = folder, Every(_UPLOAD_SECONDS), 0
        self.local = Path(tempfile.mkdtemp()) if files.is_remote(folder) else folder
        self.local.mkdir(exist_ok=True)
        self._writer = self._next_part()

    def write(self, step: int, *contents: dict[str, Any]) -> None:
        """Adds an event for each of the contents."""
        with self._explaining():
            for content in contents:
                self._writer.write_event(Event(wall_time=time.time(), step=step, **content))
            self._writer.flush()
            if self.local != self._folder and self._uploads.due():
                self._upload()

    def close(self) -> None:
        """Completes the log."""
        with contextlib.suppress(OSError):  # Every event was flushed, or has failed already.
            self._writer.close()
        if self.local != self._folder:
            with self._explaining():
                self._upload()
            shutil.rmtree(self.local)

    def _upload(self) -> None:
        """Sends the current part and any profile. What is complete is not sent again."""
        for path in [path for path in self.local.rglob("*") if path.is_file()]:
            buckets.copy(path, self._folder / path.relative_to(self.local).as_posix())
            is_log = path.parent == self.local
            if is_full := is_log and files.size(path) > _PART_BYTES:
                self._writer.close()
                self._writer = self._next_part()
            if is_full or not is_log:
                path.unlink()

    def _next_part(self) -> EventsWriter:
        self._parts += 1
        return EventsWriter(str(self.local / "events"), f".{self._parts:05d}")

    def _explaining(self) -> contextlib.AbstractContextManager[None]:
        return explaining(f"Cannot write to {self._folder} ({{cause}}).")
