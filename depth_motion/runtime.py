"""Process-wide settings of JAX and OpenCV."""

import contextlib
import glob
import os
import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import jax

from depth_motion import threads


def prepare() -> None:
    """Call before the first JAX computation; later it does no harm, but less good."""
    cv2.setNumThreads(threads.count())
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_home() / "xla"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    if getattr(warnings.showwarning, "func", None) is not _mend_cache:
        warnings.showwarning = partial(_mend_cache, warnings.showwarning)


def _mend_cache(show: Callable[..., None], message: Any, *details: Any, **options: Any) -> None:
    """JAX warns of a cache entry that a full disk cut short, but never writes it again."""
    pattern = r"Error reading persistent compilation cache entry for '(.+?)'"
    if not (broken := re.match(pattern, str(message))):
        return show(message, *details, **options)
    # The warning names only the program, so its entries for other shapes go too.
    folder = Path(jax.config.values["jax_compilation_cache_dir"])
    for path in folder.glob(f"{glob.escape(broken[1])}-*"):
        with contextlib.suppress(OSError):
            path.unlink()
    return None


def cache_home() -> Path:
    """This host's folder for what can be made again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "depth_motion"
