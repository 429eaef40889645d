"""Orbax checkpoints: the parameters, the rest of the training state, and a JSON record."""

import contextlib
from pathlib import Path
from typing import Any

import orbax.checkpoint as ocp

from depth_motion.errors import UserError, explaining

FORMAT_VERSION = 1
Record = dict[str, Any]  # docs/training.md lists its keys.


def manager(workdir: Path, writable: bool = False) -> ocp.CheckpointManager:
    """Saves in the background. A checkpoint gets its name only once it is complete."""
    options = ocp.CheckpointManagerOptions(
        max_to_keep=2 if writable else None, create=writable, cleanup_tmp_directories=writable
    )
    return ocp.CheckpointManager(workdir.absolute() / "checkpoints", options=options)


def save(store: ocp.CheckpointManager, record: Record, params: Any, training: Any) -> None:
    """Starts writing trees of NumPy arrays."""
    items = ocp.args.Composite(
        record=ocp.args.JsonSave(record | {"format_version": FORMAT_VERSION}),
        params=ocp.args.StandardSave(params),
        training=ocp.args.StandardSave(training),
    )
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


def read_model(workdir: Path) -> tuple[Record, Any]:
    """The latest record and parameters, leaving the workdir as it is."""
    if (workdir / "checkpoints").is_dir():
        with contextlib.closing(manager(workdir)) as store:
            if record := read_record(store):
                return record, read_tree(store, "params")
    raise UserError(f"{workdir} holds no checkpoint. Pass the --workdir of a training run.")


def _restore(store: ocp.CheckpointManager, item: str, args: Any) -> Any:
    step = store.latest_step()
    path = store.directory / str(step)
    with explaining(
        f"Cannot read the checkpoint {path} ({{cause}}). Remove it to use the one before."
    ):
        return store.restore(step, args=ocp.args.Composite(**{item: args}))[item]
