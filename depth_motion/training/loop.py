"""The training loop."""

import contextlib
import dataclasses
import signal
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import jax
import numpy as np
from absl import logging
from ml_collections import ConfigDict

from depth_motion import methods, progress, runtime, settings
from depth_motion.data import datasets, pipeline
from depth_motion.data.prepared import Frames
from depth_motion.errors import UserError
from depth_motion.evaluation.evaluator import evaluate
from depth_motion.io import checkpoints, files, packed
from depth_motion.methods.contract import Method, Params, collapse
from depth_motion.progress import Every
from depth_motion.tasks import TASKS
from depth_motion.training import cluster, echo, guards, parallel, starting, validation
from depth_motion.training import workdir as workdirs
from depth_motion.training.clock import Clock, planned_steps, steps_an_epoch
from depth_motion.training.history import History
from depth_motion.training.parallel import Status
from depth_motion.training.reporting import Reporter
from depth_motion.training.step import State, train_step
from depth_motion.training.validation import Validator

_STOPS = signal.SIGTERM, signal.SIGINT


def train(config: ConfigDict, workdir: str | Path, started: float | None = None) -> History:
    """Trains, or resumes what the workdir holds. On SIGTERM or Ctrl-C it saves and exits.

    Gives the run's curves, with those from before any resumption.
    A length in minutes counts from `started`, on `time.monotonic`; by default, from this call.
    """
    started = time.monotonic() if started is None else started
    runtime.prepare()
    settings.check(config)
    validation.check(config)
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

    retention = checkpoints.Retention(config.train.keep_checkpoints)
    with workdirs.opened(folder, retention) as store:
        checkpointer = workdirs.Checkpointer(store, method, config, frames, retention)
        state, run = _begin(checkpointer, folder, len(examples), devices, started)
        encode = devices.encoder(method.encode, run.frozen)
        batches = _batches(config, examples, encode, int(state.step))
        with contextlib.closing(run.reporter), guards.noticing(*_STOPS) as heard:
            state, status = _steps(method, config, devices, state, batches, run, heard)

    with cluster.leader_first():  # The others would not wait at their exit for a long evaluation.
        if status.progress >= 1:
            _finish(method, config, state, run, workdir)
    if status.progress < 1:
        print(f"Stopped and saved at step {state.step}. The same command resumes.", flush=True)
        is_ctrl_c = status.signal == signal.SIGINT
        raise KeyboardInterrupt if is_ctrl_c else SystemExit(128 + status.signal)
    return run.history


@dataclasses.dataclass(frozen=True)
class _Run:
    """What surrounds the steps."""

    checkpointer: workdirs.Checkpointer
    frozen: Params
    clock: Clock
    history: History
    reporter: Reporter
    validator: Validator

    def validate(self, state: State) -> None:
        params = jax.tree.map(np.array, state.params) | self.frozen
        self.validator.score(self.checkpointer.record(state), params, self.reporter)

    def save(self, state: State, finished: bool) -> None:
        course = {"seconds": self.clock.seconds, "finished": finished}
        course |= self.history.stored() | self.validator.stored()
        self.checkpointer.save(state, self.frozen, course)


def _begin(
    checkpointer: workdirs.Checkpointer,
    folder: Path,
    examples: int,
    devices: parallel.Devices,
    started: float,
) -> tuple[State, _Run]:
    """Starts or resumes, and says what will happen."""
    with cluster.leader_first():  # One download of the weights.
        state, frozen, spent = checkpointer.start()
    config, step = checkpointer.config, int(state.step)
    length = planned_steps(config, examples), config.train.minutes
    clock = Clock(*length, started, spent, steps_an_epoch(config, examples))
    record = checkpoints.read_record(checkpointer.store)
    validator = Validator(config, TASKS[checkpointer.method.task], clock, record)
    if cluster.leads():
        print(f"Training on {examples} examples, from step {step}, in {folder}")
        print(*_plan(config, checkpointer.frames, clock, devices), sep="\n")
        print(
            validator.plan(sum(map(np.size, jax.tree.leaves((state.params, frozen))))), flush=True
        )
    cluster.wait_for_all()  # Listing the split val may take a while.
    history = History.of(record)
    reporter = Reporter(folder / "tensorboard", step, clock, history, config.train.profile_steps)
    return state, _Run(checkpointer, frozen, clock, history, reporter, validator)


def _plan(
    config: ConfigDict, frames: Frames, clock: Clock, devices: parallel.Devices
) -> Iterator[str]:
    if datasets.SOURCES[config.data.name].unedited:
        used = dict.fromkeys(own.shot for own in frames.segments if own.length > 1)
        yield f"Videos in use: {progress.some(list(used), 40)}"
    size = f"the {config.size} size, " if config.size else ""
    batch = f"{size}batches of {config.train.batch_size} on {devices.describe()}"
    yield f"Plan: {batch}, {clock.describe()}."


def _finish(
    method: Method, config: ConfigDict, state: State, run: _Run, workdir: str | Path
) -> None:
    if cluster.leads() and (verdict := run.validator.verdict()):
        print(verdict, flush=True)  # It may have been sound before a collapse.
    if problem := _collapse(method, config, state):
        raise UserError(problem)
    if cluster.leads():
        print(f"Finished at step {state.step} after {run.clock.seconds:.0f} s.", flush=True)
        if config.train.evaluate_at_end:
            evaluate(workdir)


def _steps(
    method: Method,
    config: ConfigDict,
    devices: parallel.Devices,
    state: State,
    batches: Iterator[tuple[parallel.Sharded, float]],
    run: _Run,
    heard: Callable[[], int],
) -> tuple[State, Status]:
    """Steps until the clock runs out or a process has heard a signal."""
    clock, reporter = run.clock, run.reporter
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
        has_chance = run.validator.has_chance(status.progress)
        validates = has_chance and run.validator.takes_chance()
        must_save = saves.due() or validates or status.progress >= 1 or status.signal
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
        if validates:
            run.validate(state)
        if has_chance:  # The others wait here, rather than in a collective that may time out.
            cluster.wait_for_all()
        if must_save:
            run.save(state, status.progress >= 1)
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
