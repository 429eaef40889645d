"""Figures, drawn without a display."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from depth_motion.io import files


@contextlib.contextmanager
def figure(path: Path, x_label: str, y_label: str) -> Iterator[Any]:
    """Yields axes to draw on, and saves them. Users' names are drawn as text, never as TeX."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context({"text.parse_math": False}):
        canvas = Figure(figsize=(7, 4.5), layout="constrained")
        axes = canvas.add_subplot(xlabel=x_label, ylabel=y_label)
        yield axes
        if axes.get_legend_handles_labels()[0]:
            canvas.legend(loc="outside right upper", fontsize="small")
        with files.replacing(path) as partial:
            canvas.savefig(partial, dpi=110)
