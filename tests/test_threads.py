import itertools
import threading

import pytest

from depth_motion import threads


def test_results_keep_their_order_although_the_work_overlaps(monkeypatch):
    monkeypatch.setattr("os.process_cpu_count", lambda: 2)
    second_is_done = threading.Event()

    def work(number):
        assert number or second_is_done.wait(30)
        second_is_done.set()
        return -number

    assert list(threads.in_parallel(work, range(9))) == [-n for n in range(9)]


def test_an_endless_input_is_read_only_a_little_ahead_and_an_error_ends_it():
    numbers = itertools.count()
    with pytest.raises(ZeroDivisionError):
        list(threads.in_parallel(lambda number: 1 / (number - 20), numbers, most=2))
    assert 20 < next(numbers) <= 25


def test_threads_follow_the_allocation(monkeypatch):
    monkeypatch.setattr("os.process_cpu_count", lambda: 12)
    monkeypatch.delenv("SLURM_CPUS_PER_TASK", raising=False)
    assert (threads.count(), threads.count(most=4)) == (12, 4)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "6")
    assert threads.count() == 6
