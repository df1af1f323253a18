"""Enumeration on a Dask cluster, and resuming one from a cache."""

import multiprocessing
import os
import threading
from pathlib import Path

import joblib
import pytest
from distributed import Client, LocalCluster, SchedulerPlugin
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import skgrowth as sg
from skgrowth._optimize import runs
from skgrowth._utils import workers
from skgrowth.model_selection import _blrt, _enumerator

pytestmark = pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning")
X = sg.datasets.make_trajectories(300, dropout=0.08, random_state=0)[0]
ENUMERATOR = sg.ClassEnumerator(sg.LGMMClassifier(), 4, n_bootstrap=6, cv=3, random_state=0, progress=False)


@pytest.fixture(scope="module")
def alone():
    return clone(ENUMERATOR).fit(X)


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def traffic(monkeypatch):
    """The data that are sent ahead, and each task's function and size."""
    sent, tasks = [], []
    register, dumps = Client.register_plugin, workers.Job.dumps

    def record_task(job, call):
        tasks.append((call[0].__name__, payload := dumps(job, call)))
        return payload

    monkeypatch.setattr(Client, "register_plugin", lambda *given: (sent.append(given[1].value), register(*given)))
    monkeypatch.setattr(workers.Job, "dumps", record_task)
    return sent, tasks


def test_the_same_table_with_the_data_sent_once(client, alone, traffic):
    with joblib.parallel_config(backend="dask"):
        spread = clone(ENUMERATOR).fit(X)
    assert_frame_equal(spread.results_, alone.results_, check_exact=True)
    sent, tasks = traffic
    assert [len(panel) for panel in sent] == [300, 300]  # sorted for the searches and draws, and as in X for the folds
    names = [name for name, _ in tasks]
    assert [names.count(name) for name in ("_progress", "held_out_scores", "exceeds")] == [3, 3, 18]
    assert not any(X.iloc[0, 0].tobytes() in payload for _, payload in tasks)
    plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert not [name for names in plugins.values() for name in names if "skgrowth" in name]


def test_starts_and_other_resampling(client, traffic, monkeypatch):
    monkeypatch.setattr(runs, "_WORTH_SHARING", 0)
    model = sg.LGMMClassifier(3, random_state=0)

    def work():
        errors = sg.inference.bootstrap_errors(model.fit(X), X, n_bootstrap=4)
        return (
            model.parameters(errors)["std_error"],
            model.starts_["log_likelihood"],
            sg.cross_val_posteriors(model, X, cv=2),
        )

    with joblib.parallel_config(backend="dask"):
        spread = work()
    assert {name for name, _ in traffic[1]} == {"_climb", "resample_and_fit", "_fit_and_predict"}
    assert len(traffic[0]) == 4  # for the fit, the bootstrap, the reference fit and the folds
    for one, other in zip(spread, work(), strict=True):
        assert_array_equal(one, other)


def test_a_grid_search_around_an_enumerator(client):
    search = GridSearchCV(clone(ENUMERATOR).set_params(n_bootstrap=0, cv=None), {"estimator__degree": [1, 2]}, cv=2)
    with joblib.parallel_config(backend="dask"):
        spread = clone(search).fit(X)
    assert_array_equal(spread.cv_results_["mean_test_score"], search.fit(X).cv_results_["mean_test_score"])


def test_a_worker_dies(client, alone):
    workers = client.run(os.getpid).values()
    victim = next(child for child in multiprocessing.active_children() if child.pid in workers)
    finished, killed = [], threading.Event()

    class Killer(SchedulerPlugin):
        def transition(self, key, start, finish, *_, **__):
            finished.extend([key] * (finish == "memory"))
            if len(finished) == 6 and not killed.is_set():
                victim.kill()
                killed.set()

    client.cluster.scheduler.add_plugin(Killer(), name="killer")
    with joblib.parallel_config(backend="dask"):
        spread = clone(ENUMERATOR).fit(X)
    assert killed.is_set()
    assert not victim.is_alive()
    assert_frame_equal(spread.results_, alone.results_, check_exact=True)


@pytest.mark.parametrize("seeded", [True, False])
def test_an_interrupted_enumeration_resumes(tmp_path, monkeypatch, alone, seeded):
    enumerator = clone(ENUMERATOR).set_params(memory=tmp_path, random_state=0 if seeded else None)
    calls = []

    def count(module, name):
        original = getattr(module, name)

        def counted(*arguments):
            calls.append(name)
            if calls.count("exceeds") == 8 and len(runs) == 1:
                raise KeyboardInterrupt
            return original(*arguments)

        monkeypatch.setattr(module, name, counted)

    count(_blrt, "exceeds")
    count(_enumerator, "held_out_scores")
    runs = [clone(enumerator)]
    with pytest.raises(KeyboardInterrupt):
        runs[0].fit(X)
    for expected in (["exceeds"] * 11 + ["held_out_scores"] * 3, []):
        calls.clear()
        runs.append(clone(enumerator))
        runs[-1].fit(X)
        assert calls == expected
    assert_frame_equal(runs[2].results_, (alone if seeded else runs[1]).results_, check_exact=True)
    assert_frame_equal(runs[2].starts_, runs[1].starts_, check_exact=True)
    assert not any(X.iloc[0, 0].tobytes() in file.read_bytes() for file in Path(tmp_path).rglob("*.pkl"))


@pytest.mark.parametrize(
    "change", [{"X": X.assign(y_0=X["y_0"] + 1)}, {"estimator__degree": 2}, {"estimator__fixed": {"linear": 0}}]
)
def test_a_cache_is_not_mistaken_for_other_work(tmp_path, change):
    enumerator = sg.ClassEnumerator(sg.GBTMRegressor(), 3, n_bootstrap=2, random_state=0, memory=str(tmp_path))
    enumerator.fit(X)
    change = dict(change)
    data = change.pop("X", X)
    cached = enumerator.set_params(**change).fit(data).results_
    assert_frame_equal(cached, clone(enumerator).set_params(memory=None).fit(data).results_)


def test_a_damaged_cache_is_filled_again(tmp_path, alone):
    clone(ENUMERATOR).set_params(memory=tmp_path).fit(X)
    for file in sorted(tmp_path.rglob("output.pkl"))[::2]:
        file.write_bytes(b"")
    assert_frame_equal(clone(ENUMERATOR).set_params(memory=tmp_path).fit(X).results_, alone.results_)
