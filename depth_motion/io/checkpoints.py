"""Orbax checkpoints: the parameters, the rest of the training state, and a JSON record."""

import contextlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from depth_motion.errors import NO_CHECKPOINT, UserError, explaining
from depth_motion.io import buckets, files

FORMAT_VERSION = 1
Record = dict[str, Any]  # docs/training.md lists its keys.


def manager(workdir: Path, writable: bool = False) -> ocp.CheckpointManager:
    """Saves in the background. A checkpoint gets its name only once it is complete."""
    # Every process holds the whole state, so one writes it and each reads it by itself.
    process = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(process, {process}, f"process_{process}")
    options = ocp.CheckpointManagerOptions(
        max_to_keep=2 if writable else None,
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


def read_record(store: ocp.CheckpointManager) -> Record | None:
    """The latest checkpoint's record, if there is a checkpoint."""
    if store.latest_step() is None:
        return None
    record = _restore(store, "record", ocp.args.JsonRestore())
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


def read_model(workdir: Path) -> tuple[Record, Any]:
    """The latest record and parameters, leaving the workdir as it is."""
    if (workdir / "checkpoints").is_dir():
        with contextlib.closing(manager(workdir)) as store:
            if record := read_record(store):
                return record, read_tree(store, "params")
    raise UserError(NO_CHECKPOINT.format(workdir))


def _explaining_save(store: ocp.CheckpointManager) -> contextlib.AbstractContextManager[None]:
    return explaining(
        f"Cannot write a checkpoint in {store.directory} ({{cause}}). If the disk is full, make "
        "room; the same command then resumes from the last one."
    )


def _explaining_read(path: Path) -> contextlib.AbstractContextManager[None]:
    return explaining(
        f"Cannot read the checkpoint {path} ({{cause}}). Remove it to use the one before."
    )


def _restore(store: ocp.CheckpointManager, item: str, args: Any) -> Any:
    step = store.latest_step()
    with _explaining_read(store.directory / str(step)):
        return store.restore(step, args=ocp.args.Composite(**{item: args}))[item]
