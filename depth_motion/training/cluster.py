"""Joining the other processes of a job, and waiting for them."""

import contextlib
import itertools
import os
import re
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future

import jax
import orbax.checkpoint as ocp

from depth_motion.errors import explaining

_A_MONTH_IN_MS = 30 * 24 * 3600 * 1000
# Processes end together, after `wait_for_all`. One that leaves alone has failed, and ends the job.
_SHUTDOWN_SECONDS = 30
_barriers = itertools.count()


def join(coordinator: str | None, num_processes: int | None, process_id: int | None) -> None:
    """What is not given, JAX reads from the scheduler."""
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    with explaining("Cannot join the other processes: {cause}"):
        jax.distributed.initialize(
            coordinator,
            num_processes,
            process_id,
            local_device_ids=slurm_devices(os.environ),
            shutdown_timeout_seconds=_SHUTDOWN_SECONDS,
        )


def slurm_devices(environment: Mapping[str, str]) -> list[int] | None:
    """A SLURM task's share of the GPUs that it sees. Left alone, JAX would take just one.

    An empty list means all of them, and None leaves the choice to JAX.
    """
    if "SLURM_LOCALID" not in environment or "JAX_LOCAL_DEVICE_IDS" in environment:
        return None
    on_node = int(environment.get("SLURM_GPUS_ON_NODE") or 0)
    visible = len(re.findall("[^,]+", environment.get("CUDA_VISIBLE_DEVICES", ""))) or on_node
    tasks = _tasks_on_this_node(environment)
    if not visible:
        return [] if tasks == 1 else None
    if "SLURM_GPUS_PER_TASK" in environment or visible < max(tasks, on_node):
        return list(range(visible))  # SLURM has bound them to this task.
    share, task = visible // tasks, int(environment["SLURM_LOCALID"])
    return list(range(task * share, (task + 1) * share))


def _tasks_on_this_node(environment: Mapping[str, str]) -> int:
    """SLURM writes 4, 4, 2 as "4(x2),2"."""
    text = environment.get("SLURM_STEP_TASKS_PER_NODE", environment.get("SLURM_TASKS_PER_NODE", ""))
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", text)
    if counts := [int(tasks) for tasks, nodes in groups for _ in range(int(nodes or 1))]:
        return counts[int(environment.get("SLURM_NODEID", 0))]
    return -(-int(environment.get("SLURM_NTASKS", 1)) // int(environment.get("SLURM_NNODES", 1)))


def leads() -> bool:
    """Whether this is the process that writes and prints."""
    return jax.process_index() == 0


def wait_for_all() -> None:
    """Returns once every process has come here, however long that takes. No device is involved."""
    if jax.process_count() == 1:
        return
    barrier, done = ocp.multihost.get_barrier_sync_fn(), Future[None]()

    def wait() -> None:
        try:
            barrier(key=f"depth_motion_{next(_barriers)}", timeout_ms=_A_MONTH_IN_MS)
            done.set_result(None)
        except Exception as error:
            done.set_exception(error)

    threading.Thread(target=wait, daemon=True).start()  # So that this one still hears Ctrl-C.
    with explaining("Another process of this job has failed ({cause})."):
        done.result()


@contextlib.contextmanager
def leader_first() -> Iterator[None]:
    """The first process does what is inside, and then the others. All leave together."""
    if not leads():
        wait_for_all()
    try:
        yield
    except Exception:
        if leads():  # The others go on to the same error, and can report it as plainly.
            wait_for_all()
        raise
    if leads():
        wait_for_all()
    wait_for_all()
