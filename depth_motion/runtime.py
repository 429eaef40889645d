"""Process-wide settings of JAX, the allocator and the libraries' logs."""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from absl import logging

from depth_motion import heap


def prepare() -> None:
    """Call before the first JAX computation; later it does no harm, but less good."""
    heap.keep_freed_memory()
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(home / "depth_motion/xla"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def quieten_libraries() -> None:
    """Leaves only the warnings and errors of libraries that log through absl."""
    logging.set_verbosity(logging.WARNING)
    # Orbax logs a failed save from each of its threads, before raising what we then report.
    logging.get_absl_logger().addFilter(
        lambda record: "orbax" not in record.pathname or record.levelname != "ERROR"
    )
    sys.unraisablehook = partial(_report_unless_late, sys.unraisablehook)


def _report_unless_late(report: Callable[[Any], Any], failure: Any) -> None:
    """Once one array of a checkpoint fails, each of the others finds nobody waiting for it."""
    if str(failure.exc_value) != "Event loop is closed":
        report(failure)
