"""What a command may set because it owns its process, and the library must leave alone."""

import ctypes
import functools
import logging
import os
import platform
import sys
from collections.abc import Callable
from typing import Any

import absl.logging

# By the variable that sets the same: glibc's number for the option, and its value.
_MALLOC = {
    "MALLOC_MMAP_MAX_": (-4, 0),
    "MALLOC_TRIM_THRESHOLD_": (-1, -1),
    "MALLOC_ARENA_MAX": (-8, 1),
}


@functools.cache
def set_up() -> None:
    """Filters the libraries' logs, and keeps XLA's scratch memory from one step to the next."""
    absl.logging.get_absl_logger().addFilter(_is_news)
    sys.unraisablehook = functools.partial(_report_unless_late, sys.unraisablehook)
    if platform.libc_ver()[0] == "glibc":
        for name in _MALLOC.keys() - os.environ.keys():
            ctypes.CDLL("libc.so.6").mallopt(*_MALLOC[name])


def _is_news(record: logging.LogRecord) -> bool:
    """Orbax logs a failed save from each of its threads, before raising what we then report."""
    return "orbax" not in record.pathname or record.levelno != logging.ERROR


def _report_unless_late(report: Callable[[Any], Any], failure: Any) -> None:
    """Once one array of a checkpoint fails, each of the others finds nobody waiting for it."""
    if str(failure.exc_value) != "Event loop is closed":
        report(failure)
