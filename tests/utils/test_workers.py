"""Processes are started only for work that will win back their start."""

import os

import pytest

from skgrowth._utils import workers


def numbered_process(number):
    return number, os.getpid()


@pytest.mark.parametrize(("starting_seconds", "n_here"), [(3600, 6), (0, 1)])
def test_tasks_run_here_until_processes_pay(starting_seconds, n_here, monkeypatch):
    monkeypatch.setattr(workers, "MANY_SUBJECTS", 100)
    monkeypatch.setattr(workers, "STARTING_SECONDS", starting_seconds)
    numbers, processes = zip(*workers.run(numbered_process, ((at,) for at in range(6)), 2), strict=True)
    assert numbers == tuple(range(6))
    assert processes.count(os.getpid()) == n_here


def test_large_data_go_to_processes_at_once(monkeypatch):
    monkeypatch.setattr(workers, "MANY_SUBJECTS", 100)
    found = workers.run(numbered_process, [(0,), (1,)], 2, [range(100)])
    assert os.getpid() not in [process for _, process in found]
