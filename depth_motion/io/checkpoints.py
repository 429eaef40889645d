"""Orbax checkpoints: the parameters, the rest of the training state, and a JSON record."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from depth_motion import progress
from depth_motion.errors import NO_CHECKPOINT, UserError, explaining
from depth_motion.io import buckets, files

FORMAT_VERSION = 1
Record = dict[str, Any]  # docs/training.md lists its keys.
Step = int | str | None  # A checkpoint's number or "best". By default, the latest.


@dataclasses.dataclass
class Retention:
    """Which checkpoints stay. Orbax asks at each save, and removes the rest once that is done."""

    latest: int = 2  # 0 is all.
    best: int | None = None
    spared: Sequence[int] = ()

    def should_preserve(self, checkpoints: Sequence[Any], *, context: Any) -> list[bool]:
        steps = [checkpoint.step for checkpoint in checkpoints]
        kept = {*sorted(steps)[-self.latest :], self.best, *self.spared}
        return [step in kept for step in steps]


def manager(
    workdir: Path, writable: bool = False, retention: Retention | None = None
) -> ocp.CheckpointManager:
    """Saves in the background. A checkpoint gets its name only once it is complete."""
    # Every process holds the whole state, so one writes it and each reads it by itself.
    process = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(process, {process}, f"process_{process}")
    options = ocp.CheckpointManagerOptions(
        preservation_policy=retention or Retention(),
        create=False,
        cleanup_tmp_directories=writable,
        multiprocessing_options=alone,
    )
    return ocp.CheckpointManager(files.resolved(workdir) / "checkpoints", options=options)


def latest_step(workdir: Path) -> int | None:
    """Of the workdir's complete checkpoints, if it has any."""
    buckets.forget_listings(workdir)
    if not (workdir / "checkpoints").is_dir():
        return None
    with contextlib.closing(manager(workdir)) as store:
        return store.latest_step()


def latest_record(workdir: Path) -> Record | None:
    """The record of that checkpoint."""
    if not (workdir / "checkpoints").is_dir():
        return None
    with contextlib.closing(manager(workdir)) as store:
        return read_record(store)


def close(store: ocp.CheckpointManager) -> None:
    """Waits for the save in progress."""
    with _explaining_save(store):
        store.close()


def write_model(workdir: Path, record: Record, params: Any) -> None:
    """Adds a checkpoint that can predict and be fine-tuned from, but holds no optimiser."""
    (workdir / "checkpoints").mkdir(parents=True, exist_ok=True)
    store = manager(workdir, writable=True)
    save(store, record, params, {"step": np.array(record["step"])})
    close(store)


def save(store: ocp.CheckpointManager, record: Record, params: Any, training: Any) -> None:
    """Starts writing trees of NumPy arrays."""
    items = ocp.args.Composite(
        record=ocp.args.JsonSave(record | {"format_version": FORMAT_VERSION}),
        params=ocp.args.StandardSave(params),
        training=ocp.args.StandardSave(training),
    )
    with _explaining_save(store):
        store.save(record["step"], args=items, force=True)


def read_record(store: ocp.CheckpointManager, step: int | None = None) -> Record | None:
    """That step's record or the latest, if there is a checkpoint."""
    if store.latest_step() is None:
        return None
    record = _restore(store, "record", ocp.args.JsonRestore(), step)
    if record["format_version"] != FORMAT_VERSION:
        raise UserError(
            f"{store.directory} has format {record['format_version']}, and this release reads "
            f"format {FORMAT_VERSION}. Upgrade depth_motion."
        )
    return record


def read_tree(store: ocp.CheckpointManager, item: str, like: Any = None) -> Any:
    """The latest "params" or "training", in the structure of `like` if that is given."""
    return _restore(store, item, ocp.args.StandardRestore(like))


def names(store: ocp.CheckpointManager, item: str, group: str) -> list[str]:
    """The keys of one dictionary in the latest "params" or "training", without reading them."""
    path = store.directory / str(store.latest_step())
    with _explaining_read(path):
        return list(ocp.StandardCheckpointHandler().metadata(path / item)[group] or ())


def read_health(workdir: Path, record: Record) -> dict[str, float]:
    """The running means of the diagnostics. Early records leave them to the training state."""
    if "health" in record:
        return record["health"]
    path = files.resolved(workdir) / f"checkpoints/{record['step']}/training"
    with _explaining_read(path.parent):
        shapes = ocp.StandardCheckpointHandler().metadata(path)
        like = {"health": dict.fromkeys(dict(shapes).get("health") or (), 0.0)}
        wanted = ocp.args.PyTreeRestore(like, partial_restore=True)
        return (
            ocp.PyTreeCheckpointHandler().restore(path, args=wanted)["health"]
            if like["health"]
            else {}
        )


def read_model(workdir: Path, step: Step = None) -> tuple[Record, Any]:
    """A checkpoint's record and parameters, leaving the workdir as it is."""
    if (workdir / "checkpoints").is_dir():
        with contextlib.closing(manager(workdir)) as store:
            if record := read_record(store):
                if step == "best" and "best" not in record and (workdir / "best").is_dir():
                    return read_model(workdir / "best")  # Where a following evaluation keeps it.
                if step is not None:  # Whether the run has finished, only its latest can say.
                    chosen = read_record(store, _number(workdir, store, record, step)) or {}
                    record = chosen | {"finished": record.get("finished", True)}
                return record, _restore(store, "params", ocp.args.StandardRestore(), record["step"])
    raise UserError(NO_CHECKPOINT.format(workdir))


def _number(workdir: Path, store: ocp.CheckpointManager, latest: Record, step: int | str) -> int:
    if step == "best" and "best" not in latest:
        raise UserError(
            f"{workdir} has not validated, so it has no best checkpoint. Leave out --step for the "
            "last. docs/training.md says when a run validates."
        )
    name = str(latest["best"]["step"] if step == "best" else step)
    if name not in (held := [str(number) for number in sorted(store.all_steps())]):
        raise UserError(
            f"{workdir} has no checkpoint {name}. --step takes best, or one of "
            f"{progress.some(held[::-1], 20)}. --config.train.keep_checkpoints keeps more."
        )
    return int(name)


def _explaining_save(store: ocp.CheckpointManager) -> contextlib.AbstractContextManager[None]:
    return explaining(
        f"Cannot write a checkpoint in {store.directory} ({{cause}}). If the disk is full, make "
        "room; the same command then resumes from the last one."
    )


def _explaining_read(path: Path) -> contextlib.AbstractContextManager[None]:
    return explaining(
        f"Cannot read the checkpoint {path} ({{cause}}). Remove it to use the one before."
    )


def _restore(store: ocp.CheckpointManager, item: str, args: Any, step: int | None = None) -> Any:
    step = store.latest_step() if step is None else step
    with _explaining_read(store.directory / str(step)):
        return store.restore(step, args=ocp.args.Composite(**{item: args}))[item]
