"""A run's folder: starting in it, saving to it, and resuming from it."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
from absl import logging
from ml_collections import ConfigDict

from depth_motion import progress, settings
from depth_motion.compatibility import When, may_change
from depth_motion.data import datasets
from depth_motion.data.prepared import Frames
from depth_motion.data.sources import Lens
from depth_motion.errors import UserError
from depth_motion.io import checkpoints, files
from depth_motion.io.checkpoints import Retention
from depth_motion.methods.contract import Method, Params
from depth_motion.training import cluster
from depth_motion.training.starting import starting_params
from depth_motion.training.step import State, fresh_state, split_frozen


@contextlib.contextmanager
def opened(workdir: Path, retention: Retention | None = None) -> Iterator[ocp.CheckpointManager]:
    """The workdir's checkpoints, held against other trainers. Leaving waits for pending saves."""
    writes = cluster.leads()
    _refuse_foreign(workdir / "config.json")
    (workdir / "checkpoints").mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        if writes:
            refusal = f"Another process is training in {workdir}."
            stack.enter_context(files.locked(workdir / ".lock", refusal))
        store = checkpoints.manager(workdir, writes, retention)
        stack.callback(checkpoints.close, store)
        yield store


@dataclasses.dataclass(frozen=True)
class Checkpointer:
    """Starts, resumes and saves one config's training on one dataset."""

    store: ocp.CheckpointManager
    method: Method
    config: ConfigDict
    frames: Frames
    retention: Retention = dataclasses.field(default_factory=Retention)  # The store's.

    def start(self) -> tuple[State, Params, float]:
        """The state, the frozen parameter groups, and the seconds spent so far."""
        method, config = self.method, self.config
        if record := checkpoints.read_record(self.store):
            _check_same_run(record, method, config, self.frames)
            self._spare_earlier(record)
            params, frozen = split_frozen(method, checkpoints.read_tree(self.store, "params"))
            shapes = _training_part(jax.eval_shape(partial(fresh_state, method, config), params))
            like = jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)
            kept = checkpoints.names(self.store, "training", "health")
            like["health"] = {name: like["health"][name] for name in kept}
            state = State(params, **checkpoints.read_tree(self.store, "training", like))
            # A diagnostic that is newer than the run starts at its floor.
            floors = {name: jnp.float32(floor) for name, floor in method.floors.items()}
            state = state._replace(health=floors | state.health)
        else:
            params, frozen = split_frozen(method, starting_params(method, config, self.frames))
            state = jax.jit(partial(fresh_state, method, config))(params)
        if cluster.leads():
            files.write_json(self.store.directory.parent / "config.json", self._stored_config())
        return state, jax.device_get(frozen), record["seconds"] if record else 0.0

    def save(self, state: State, frozen: Params, run: checkpoints.Record) -> None:
        """Copies the state, whose memory the next step reuses, and writes it in the background.

        `run` is what the record says of the run's course, such as "seconds" and "finished".
        """
        if not cluster.leads():
            return
        state = jax.tree.map(np.array, state)
        record = self.record(state) | run
        self.retention.best = run["best"]["step"] if "best" in run else None
        checkpoints.save(self.store, record, state.params | frozen, _training_part(state))
        logging.info("Saving step %d.", record["step"])

    def record(self, state: State) -> checkpoints.Record:
        """What a checkpoint of this state says of the model and its data."""
        step = int(state.step)
        return {
            "step": step, "spared": list(self.retention.spared), "videos": self.frames.videos,
            "data": self.frames.folder, "next_batch": -(-step // self.config.data.echo),
            "config": self._stored_config(), "content": self.frames.content,
            "lenses": self._lenses, "health": {name: float(x) for name, x in state.health.items()},
        }  # fmt: skip

    def _spare_earlier(self, record: checkpoints.Record) -> None:
        """A flag that is forgotten on resuming must not remove what the run was told to keep."""
        before = settings.from_json(record["config"]).train.keep_checkpoints
        self.retention.spared = record.get("spared", ())
        if (self.retention.latest or math.inf) < (before or math.inf):
            self.retention.spared = sorted(self.store.all_steps())
            progress.notice(
                "config.train.keep_checkpoints is lower than before. It applies to new "
                f"checkpoints, and those now in {self.store.directory} stay."
            )

    @functools.cached_property
    def _lenses(self) -> list[Lens]:
        """A network with no size of its own needs none."""
        data = self.config.data
        return datasets.lenses(data, self.frames) if "height" in data else []

    def _stored_config(self) -> dict:
        """With absolute paths, so that the workdir finds its data from any folder."""
        values = settings.flatten(self.config)
        given = [key for key in settings.PATHS if values.get(key)]
        paths = {key: str(files.resolved(files.location(values[key]))) for key in given}
        return settings.override(self.config, paths).to_dict()


def _refuse_foreign(config: Path) -> None:
    if config.exists() and not all(
        key in config.read_bytes() for key in (b'"method"', b'"echo_pool"')
    ):
        raise UserError(f"Will not replace {config}, which is not ours. Choose another --workdir.")


def _check_same_run(
    record: checkpoints.Record, method: Method, config: ConfigDict, frames: Frames
) -> None:
    """Refuses to resume with other settings or other data. The data may have moved."""
    before, now = settings.flatten(settings.from_json(record["config"])), settings.flatten(config)
    for key in sorted(before.keys() | now.keys()):
        fixed = not may_change(key, When.RESUMING, method.may_change)
        if fixed and before.get(key) != now.get(key):
            raise UserError(
                f"This workdir was trained with config.{key} = {before.get(key)!r}, not "
                f"{now.get(key)!r}. Use the same settings to resume, or a new --workdir."
            )
    if record.get("content", frames.content) != frames.content:
        raise UserError(
            f"This workdir was trained on other data than {config.data.root or config.data.name} "
            "now holds. Use a new --workdir; --config.init_from starts it from these weights."
        )
    videos = frames.videos
    if "content" not in record and record["videos"] != videos:
        odd = min(set(record["videos"]) ^ set(videos), default="their order")
        raise UserError(
            f"This workdir was trained on other videos ({odd} differs). Use a new --workdir."
        )


def _training_part(state: State) -> Params:
    return {key: value for key, value in state._asdict().items() if key != "params"}
