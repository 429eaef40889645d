"""A run's folder: saving to it, and resuming from it."""

import contextlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import filelock
import jax
import numpy as np
import orbax.checkpoint as ocp
from ml_collections import ConfigDict

from depth_motion import settings
from depth_motion.data.datasets import PATH_SETTINGS
from depth_motion.errors import UserError
from depth_motion.io import checkpoints
from depth_motion.methods.contract import Method, Params
from depth_motion.training.step import State, fresh_state, split_frozen

# What may differ between the processes of one run. All else would make it another run.
_MAY_CHANGE = (
    *("train.", "eval.", "stereo.", "init_from", "model.dtype", "model.encoder.weights"),
    *(f"data.{key}" for key in PATH_SETTINGS),
)


@contextlib.contextmanager
def opened(workdir: Path) -> Iterator[ocp.CheckpointManager]:
    """The workdir's checkpoints, held against other trainers. Leaving waits for pending saves."""
    workdir.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(workdir / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"Another process is training in {workdir}.") from None
    with lock, contextlib.closing(checkpoints.manager(workdir, writable=True)) as store:
        yield store


def check_same_run(record: checkpoints.Record, config: ConfigDict, videos: list[str]) -> None:
    """Refuses to resume with other settings, or with per-video intrinsics for other videos."""
    before, now = settings.flatten(settings.from_json(record["config"])), settings.flatten(config)
    for key in sorted(before.keys() | now.keys()):
        if before.get(key) != now.get(key) and not key.startswith(_MAY_CHANGE):
            raise UserError(
                f"This workdir was trained with config.{key} = {before.get(key)!r}, not "
                f"{now.get(key)!r}. Use the same settings to resume, or a new --workdir."
            )
    if record["videos"] != videos:
        odd = min(set(record["videos"]) ^ set(videos), default="their order")
        raise UserError(
            f"This workdir was trained on other videos ({odd} differs). Use a new --workdir."
        )


def save(
    store: ocp.CheckpointManager, record: checkpoints.Record, state: State, frozen: Params
) -> None:
    """Copies the state, whose memory the next step reuses, and writes it in the background."""
    state = jax.tree.map(np.array, state)
    checkpoints.save(store, record, state.params | frozen, _training_part(state))


def restore(
    store: ocp.CheckpointManager, method: Method, config: ConfigDict
) -> tuple[State, Params]:
    """The latest state, and the frozen parameter groups."""
    params, frozen = split_frozen(method, checkpoints.read_tree(store, "params"))
    shapes = _training_part(jax.eval_shape(partial(fresh_state, method, config), params))
    like = jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)
    return State(params, **checkpoints.read_tree(store, "training", like)), frozen


def _training_part(state: State) -> Params:
    return {key: value for key, value in state._asdict().items() if key != "params"}
