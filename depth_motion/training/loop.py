"""The training loop."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import jax
from absl import logging
from ml_collections import ConfigDict

from depth_motion import methods, progress, runtime, settings
from depth_motion.data import datasets, pipeline
from depth_motion.errors import UserError
from depth_motion.evaluation.evaluator import evaluate
from depth_motion.io import checkpoints, files, packed
from depth_motion.methods.contract import Method, collapse
from depth_motion.progress import Every
from depth_motion.training import cluster, echo, guards, parallel, starting
from depth_motion.training import workdir as workdirs
from depth_motion.training.clock import Clock, planned_steps, steps_an_epoch
from depth_motion.training.history import History
from depth_motion.training.parallel import Status
from depth_motion.training.reporting import Reporter
from depth_motion.training.step import State, train_step


def train(config: ConfigDict, workdir: str | Path, started: float | None = None) -> History:
    """Trains, or resumes what the workdir holds. On SIGTERM or Ctrl-C it saves and exits.

    Gives the run's curves, with those from before any resumption.
    A length in minutes counts from `started`, on `time.monotonic`; by default, from this call.
    """
    started = time.monotonic() if started is None else started
    runtime.prepare()
    settings.check(config)
    methods.build(config)  # A mistake in the settings is named before any in the data.
    packed.refuse_as_run(workdir)
    folder = files.location(workdir)
    record = checkpoints.latest_record(folder)
    config = starting.fitted_to_devices(starting.with_own_recipe(config, record), record)
    devices = parallel.Devices(config.train.batch_size, config.train.accumulate)
    with cluster.leader_first():
        config = starting.fitted_to_data(config, record)
        method = methods.build(config)
        frames = datasets.open_frames(config.data, "train", method.fields)
    examples = method.examples(frames)
    logging.info("Prepared data: %s\nConfig:\n%s", frames.folder, config.to_json_best_effort())

    with workdirs.opened(folder) as store:
        checkpointer = workdirs.Checkpointer(store, method, config, frames)
        with cluster.leader_first():  # One download of the weights.
            state, frozen, spent = checkpointer.start()
        step, count = int(state.step), len(examples)
        length = planned_steps(config, count), config.train.minutes
        clock = Clock(*length, started, spent, steps_an_epoch(config, count))
        if cluster.leads():
            print(f"Training on {count} examples, from step {step}, in {folder}")
            if datasets.SOURCES[config.data.name].unedited:
                used = dict.fromkeys(own.shot for own in frames.segments if own.length > 1)
                print(f"Videos in use: {progress.some(list(used), 40)}")
            print(_plan(config, clock, devices), flush=True)
        batches = _batches(config, examples, devices.encoder(method.encode, frozen), step)
        history = History.of(checkpoints.read_record(store))
        reporter = Reporter(
            folder / "tensorboard", step, clock, history, config.train.profile_steps
        )

        def save(state: State, finished: bool) -> None:
            run = {"seconds": clock.seconds, "finished": finished} | history.stored()
            checkpointer.save(state, frozen, run)

        with contextlib.closing(reporter), guards.noticing(signal.SIGTERM, signal.SIGINT) as heard:
            state, status = _run(
                method, config, devices, state, batches, clock, reporter, save, heard
            )

    with cluster.leader_first():  # The others would not wait at their exit for a long evaluation.
        if status.progress >= 1:
            _finish(method, config, state, clock, workdir)
    if status.progress < 1:
        print(f"Stopped and saved at step {state.step}. The same command resumes.", flush=True)
        is_ctrl_c = status.signal == signal.SIGINT
        raise KeyboardInterrupt if is_ctrl_c else SystemExit(128 + status.signal)
    return history


def _plan(config: ConfigDict, clock: Clock, devices: parallel.Devices) -> str:
    size = f"the {config.size} size, " if config.size else ""
    batch = f"{size}batches of {config.train.batch_size} on {devices.describe()}"
    return f"Plan: {batch}, {clock.describe()}."


def _finish(
    method: Method, config: ConfigDict, state: State, clock: Clock, workdir: str | Path
) -> None:
    if problem := _collapse(method, config, state):
        raise UserError(problem)
    if cluster.leads():
        print(f"Finished at step {state.step} after {clock.seconds:.0f} s.", flush=True)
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
    save: Callable[[State, bool], None],
    heard: Callable[[], int],
) -> tuple[State, Status]:
    """Steps until the clock runs out or a process has heard a signal."""
    update = devices.step(partial(train_step, method, config))
    first = step = int(state.step)
    state = devices.replicate(state)
    logs, saves = Every(config.train.log_seconds), Every(config.train.checkpoint_seconds)
    pending, skipped = [], 0
    status = own = shared = Status(clock.progress(step))
    while status.progress < 1 and not status.signal:
        (batch, waited), earlier = next(batches), shared
        state, scalars, snapshots, shared = update(state, batch, devices.spread(own))
        step += 1
        if step == first + 1:
            clock.start_schedule(step)
        own = Status(clock.progress(step), heard())
        status = parallel.agreed(own, earlier, by_clock=bool(config.train.minutes))
        must_save = saves.due() or status.progress >= 1 or status.signal
        # Reading scalars one step late lets the host queue the next step while this one runs.
        pending.append((step, scalars | {"input_wait": waited}))
        while len(pending) > (0 if must_save or step == first + 1 else 1):
            number, values = jax.device_get(pending.pop(0))
            skipped = guards.count_skipped(skipped, number, bool(values["skipped"]))
            if not skipped:
                reporter.add(values, status.progress)
        if logs.due() or must_save or step == first + 1:
            reporter.flush(step)
            if status.progress < 1 and (problem := _collapse(method, config, state)):
                logging.warning("Step %d: %s", step, problem)
        if must_save:
            save(state, status.progress >= 1)
            reporter.show(step, method.draw(parallel.first_snapshot(snapshots)))
    return state, status


def _batches(
    config: ConfigDict,
    examples: pipeline.Examples,
    encode: Callable[[pipeline.Example], parallel.Sharded],
    first_step: int,
) -> Iterator[tuple[parallel.Sharded, float]]:
    """Each step's encoded batch, with the seconds spent waiting for the input pipeline."""
    waited, batch_size = 0.0, config.train.batch_size
    share = (jax.process_index(), jax.process_count())

    def stream_from(start: int) -> Iterator[parallel.Sharded]:
        nonlocal waited
        stream = pipeline.batches(examples, batch_size, config.seed, start, share=share)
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
    return collapse(jax.device_get(state.health), method.floors)
