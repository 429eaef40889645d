"""Process-wide settings of JAX, the allocator and the libraries' logs."""

import contextlib
import glob
import os
import re
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from absl import logging

from depth_motion import heap, threads


def prepare() -> None:
    """Call before the first JAX computation; later it does no harm, but less good."""
    heap.keep_freed_memory()
    import cv2
    import jax

    cv2.setNumThreads(threads.count())
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_home() / "xla"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    if getattr(warnings.showwarning, "func", None) is not _mend_cache:
        warnings.showwarning = partial(_mend_cache, warnings.showwarning)


def _mend_cache(show: Callable[..., None], message: Any, *details: Any, **options: Any) -> None:
    """JAX warns of a cache entry that a full disk cut short, but never writes it again."""
    import jax

    if not (
        broken := re.match(
            r"Error reading persistent compilation cache entry for '(.+?)'", str(message)
        )
    ):
        return show(message, *details, **options)
    # The warning names only the program, so its entries for other shapes go too.
    for path in Path(jax.config.values["jax_compilation_cache_dir"]).glob(
        f"{glob.escape(broken[1])}-*"
    ):
        with contextlib.suppress(OSError):
            path.unlink()
    return None


def cache_home() -> Path:
    """This host's folder for what can be made again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "depth_motion"


def quieten_libraries() -> None:
    """Drops the reports that libraries make of a failure that we report ourselves."""
    # Orbax logs a failed save from each of its threads, before raising what we then report.
    logging.get_absl_logger().addFilter(
        lambda record: "orbax" not in record.pathname or record.levelname != "ERROR"
    )
    sys.unraisablehook = partial(_report_unless_late, sys.unraisablehook)


def _report_unless_late(report: Callable[[Any], Any], failure: Any) -> None:
    """Once one array of a checkpoint fails, each of the others finds nobody waiting for it."""
    if str(failure.exc_value) != "Event loop is closed":
        report(failure)
