"""The curves of a run, which its checkpoints carry across resumptions."""

from collections.abc import Mapping
from typing import NamedTuple

from depth_motion import progress
from depth_motion.io.checkpoints import Record


class Curve(NamedTuple):
    """One scalar over a run. `plt.plot(*curve)` draws it."""

    steps: list[int]
    values: list[float]


class History(dict[str, Curve]):
    """Each scalar that TensorBoard shows, under the same name."""

    @classmethod
    def of(cls, record: Record | None) -> "History":
        """Up to a checkpoint. It is empty for one that an earlier release wrote."""
        stored = (record or {}).get("history", {})
        return cls({name: Curve(*curve) for name, curve in stored.items()})

    def add(self, step: int, scalars: Mapping[str, float]) -> None:
        """Appends a point to each of those curves."""
        for name, value in scalars.items():
            curve = self.setdefault(name, Curve([], []))
            curve.steps.append(step)
            curve.values.append(float(f"{value:.7g}"))  # All that float32 holds.

    def stored(self) -> Record:
        """A copy, since a checkpoint is written while the curves grow."""
        return {"history": {name: [list(part) for part in own] for name, own in self.items()}}

    def __repr__(self) -> str:
        last = max((curve.steps[-1] for curve in self.values()), default=0)
        return f"History(to step {last}: {progress.some(list(self), 4)})"
