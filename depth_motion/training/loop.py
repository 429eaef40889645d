"""The training loop."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import jax
import numpy as np
from absl import logging
from ml_collections import ConfigDict

from depth_motion import heap, methods, runtime, settings
from depth_motion.data import datasets, pipeline
from depth_motion.errors import UserError
from depth_motion.evaluation.evaluator import evaluate
from depth_motion.io import checkpoints, files
from depth_motion.methods.contract import Method
from depth_motion.training import echo, guards, parallel, starting
from depth_motion.training import workdir as workdirs
from depth_motion.training.clock import Clock, Every
from depth_motion.training.reporting import Reporter
from depth_motion.training.step import State, train_step


def train(config: ConfigDict, workdir: str | Path, started: float | None = None) -> None:
    """Trains, or resumes what the workdir holds. On SIGTERM it saves and exits.

    A length in minutes counts from `started`, on `time.monotonic`; by default, from this call.
    """
    started = time.monotonic() if started is None else started
    runtime.prepare()
    settings.check(config)
    folder = files.location(workdir)
    config = starting.fitted_to_data(config, checkpoints.latest_record(folder))
    method = methods.build(config)
    devices = parallel.Devices(config.train.batch_size, config.train.accumulate)
    frames = datasets.open_frames(config.data, "train", method.fields)
    examples = method.examples(frames)

    with workdirs.opened(folder) as store:
        run = workdirs.Run(store, method, config, frames)
        state, frozen, spent = run.start()
        clock = Clock(config.train.num_steps, config.train.minutes, started, spent)
        step = int(state.step)
        print(f"Training on {len(examples)} examples, from step {step}, in {folder}", flush=True)
        batches = _batches(config, examples, devices.encoder(method.encode, frozen), step)
        logs, profile_steps = folder / "tensorboard", config.train.profile_steps
        reporter = Reporter(logs, step, clock.progress(step), profile_steps)

        def save(state: State, finished: bool) -> None:
            run.save(state, frozen, clock.seconds, finished)

        with contextlib.closing(reporter), guards.noticing(signal.SIGTERM) as terminated:
            state, finished = _run(
                method, config, devices, state, batches, clock, reporter, save, terminated.is_set
            )

    if not finished:
        print(f"Stopped and saved at step {state.step}. The same command resumes.")
        raise SystemExit(128 + signal.SIGTERM)
    if problem := _collapse(method, config, state):
        raise UserError(problem)
    print(f"Finished at step {state.step} after {clock.seconds:.0f} s.")
    if config.train.evaluate_at_end and jax.process_index() == 0:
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
    terminated: Callable[[], bool],
) -> tuple[State, bool]:
    """Steps until the clock runs out or the process is told to stop, and says which it was."""
    update = devices.step(partial(train_step, method, config))
    first = step = int(state.step)
    state = devices.replicate(state)
    logs, saves = Every(config.train.log_seconds), Every(config.train.checkpoint_seconds)
    pending, skipped = [], 0
    progress, stop = parallel.agree(clock.progress(step), False)
    with contextlib.ExitStack() as until_the_end:
        while progress < 1 and not stop:
            batch, waited = next(batches)
            state, scalars, snapshots = update(state, batch, np.float32(progress))
            step += 1
            if step == first + 1:
                until_the_end.enter_context(heap.holes_filled())
                clock.start_schedule()
            progress, stop = parallel.agree(clock.progress(step), terminated())
            must_save = saves.due() or progress >= 1 or stop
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
                save(state, progress >= 1)
                reporter.show(step, method.draw(parallel.first_snapshot(snapshots)))
    return state, progress >= 1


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
    return guards.collapse(jax.device_get(state.health), method.floors)
