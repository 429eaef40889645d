"""The training loop."""

import contextlib
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import jax
import numpy as np
from absl import logging
from ml_collections import ConfigDict

from depth_motion import methods, runtime, settings
from depth_motion.data import datasets, pipeline
from depth_motion.errors import UserError
from depth_motion.evaluation.evaluator import evaluate
from depth_motion.io import checkpoints, files
from depth_motion.methods.contract import Method
from depth_motion.training import echo, guards, parallel
from depth_motion.training import workdir as workdirs
from depth_motion.training.clock import Clock, Every
from depth_motion.training.reporting import Reporter
from depth_motion.training.step import State, initial_state, train_step


def train(config: ConfigDict, workdir: str | Path, started: float | None = None) -> None:
    """Trains, or resumes what the workdir holds.

    A length in minutes counts from `started`, on `time.monotonic`; by default, from this call.
    """
    started = time.monotonic() if started is None else started
    runtime.prepare()
    settings.check(config)
    method, workdir = methods.build(config), Path(workdir)
    frames = datasets.open_frames(config.data, "train", method.fields)
    examples = method.examples(frames)

    with workdirs.opened(workdir) as store:
        if record := checkpoints.read_record(store):
            workdirs.check_same_run(record, config, frames.videos)
            state, frozen = workdirs.restore(store, method, config)
        else:
            state, frozen = initial_state(method, config, len(frames.videos))
        frozen = jax.device_get(frozen)
        stored_config = _with_absolute_paths(config).to_dict()
        files.write_json(workdir / "config.json", stored_config)
        spent = record["seconds"] if record else 0.0
        clock = Clock(config.train.num_steps, config.train.minutes, started, spent)

        def save(step: int, state: State) -> None:
            position = {"data": frames.folder, "next_batch": -(-step // config.data.echo)}
            record = {"step": step, "seconds": clock.seconds, "videos": frames.videos}
            workdirs.save(store, record | position | {"config": stored_config}, state, frozen)

        step, devices = int(state.step), parallel.Devices(config.train.batch_size)
        print(f"Training on {len(examples)} examples, from step {step}, in {workdir}")
        batches = _batches(config, examples, devices.encoder(method.encode, frozen), step)
        reporter = Reporter(workdir / "tensorboard", step, clock.progress(step))
        with contextlib.closing(reporter):
            state = _run(method, config, devices, state, batches, clock, reporter, save)

    if problem := _collapse(method, config, state):
        raise UserError(problem)
    print(f"Finished at step {state.step} after {clock.seconds:.0f} s.")
    if config.train.evaluate_at_end:
        evaluate(workdir)


def _run(
    method: Method,
    config: ConfigDict,
    devices: parallel.Devices,
    state: State,
    batches: Iterator[tuple[parallel.Sharded, float]],
    clock: Clock,
    reporter: Reporter,
    save: Callable[[int, State], None],
) -> State:
    """Steps until the clock runs out."""
    update = devices.step(partial(train_step, method, config))
    first = step = int(state.step)
    state = devices.replicate(state)
    logs, saves = Every(config.train.log_seconds), Every(config.train.checkpoint_seconds)
    pending, skipped, progress = [], 0, clock.progress(step)
    while progress < 1:
        batch, waited = next(batches)
        state, scalars, snapshots = update(state, batch, np.float32(progress))
        step += 1
        if step == first + 1:
            clock.start_schedule()
        progress = clock.progress(step)
        must_save = saves.due() or progress >= 1
        # Reading scalars one step late lets the host queue the next step while this one runs.
        pending.append((step, scalars | {"input_wait": waited}))
        while len(pending) > (0 if must_save else 1):
            number, values = jax.device_get(pending.pop(0))
            skipped = guards.count_skipped(skipped, number, bool(values["skipped"]))
            if not skipped:
                reporter.add(values, progress)
        if logs.due() or must_save:
            reporter.flush(step)
            if progress < 1 and (problem := _collapse(method, config, state)):
                logging.warning("Step %d: %s", step, problem)
        if must_save:
            reporter.show(step, method.draw(parallel.first_snapshot(snapshots)))
            save(step, state)
    return state


def _batches(
    config: ConfigDict,
    examples: pipeline.Examples,
    encode: Callable[[pipeline.Example], parallel.Sharded],
    first_step: int,
) -> Iterator[tuple[parallel.Sharded, float]]:
    """Each step's encoded batch, with the seconds spent waiting for the input pipeline."""
    waited = 0.0

    def stream_from(start: int) -> Iterator[parallel.Sharded]:
        nonlocal waited
        stream = pipeline.batches(examples, config.train.batch_size, config.seed, start)
        while True:
            before = time.monotonic()
            batch = next(stream)
            waited += time.monotonic() - before
            yield encode(batch)

    data = config.data
    for batch in echo.echoed(stream_from, first_step, data.echo, data.echo_pool, config.seed):
        yield batch, waited
        waited = 0.0


def _collapse(method: Method, config: ConfigDict, state: State) -> str | None:
    if int(state.step) <= config.train.collapse_grace_steps:
        return None
    return guards.collapse(jax.device_get(state.health), method.floors)


def _with_absolute_paths(config: ConfigDict) -> ConfigDict:
    """So that the workdir finds its data from any folder."""
    paths = {key: config.data[key] for key in datasets.PATH_SETTINGS if config.data.get(key)}
    changes = {f"data.{key}": str(Path(path).expanduser().resolve()) for key, path in paths.items()}
    return settings.override(config, changes)
