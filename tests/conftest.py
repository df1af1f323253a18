import os

os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest

import skgrowth as sg
from skgrowth._utils import workers


@pytest.fixture(autouse=True)
def processes_at_once(monkeypatch):
    """The tests' jobs are too short to be worth a process, and would never reach one."""
    monkeypatch.setattr(workers, "MANY_SUBJECTS", 0)


@pytest.fixture
def cohort():
    """Three clear classes with dropout, as X alone."""
    return sg.datasets.make_trajectories(240, dropout=0.08, random_state=0)[0]


@pytest.fixture
def wages():
    return sg.datasets.load_wages()
