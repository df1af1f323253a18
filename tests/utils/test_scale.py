"""Large panels, limits and interrupts."""

import signal
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from catalogue import MODELS, cohort
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.base import clone

import skgrowth as sg
from skgrowth._estimators.base import model_settings
from skgrowth._estimators.training import Training
from skgrowth._model.assembly import read_panel
from skgrowth._model.likelihood import packed
from skgrowth._model.likelihood.packed import PackedPanel
from skgrowth._model.parameters.parameterization import Parameterization
from skgrowth._optimize import runs


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "name", ["covariates", "structural", "exposure", "mixed", "dual", "links", "weibull", "dropout"]
)
def test_shards_add_up_to_the_whole(name, monkeypatch):
    mixture = clone(MODELS[name]).fit(cohort()).fit_results_.mixture
    rows = read_panel(cohort(1500), mixture.model.roles)
    panel = rows.take(np.r_[:1500, :300]).merged()
    whole = PackedPanel(mixture.model, panel, by_subject=True)
    monkeypatch.setattr(packed, "SHARD_CELLS", 1)
    parts = PackedPanel(mixture.model, panel, by_subject=True, n_threads=2)
    assert (len(whole.shards), len(parts.shards)) == (1, 1 if len(panel) <= 1024 else 3)
    for one, other in zip(whole.evaluate(mixture.internal), parts.evaluate(mixture.internal), strict=True):
        assert_allclose(one, other, atol=1e-6)
    passes = [each.likelihood(len(mixture.internal), 2).evaluate(mixture.internal, True) for each in (whole, parts)]
    for one, other in zip(*passes, strict=True):
        assert_allclose(one, other, rtol=0.05 if np.ndim(one) and name == "structural" else 1e-6, atol=1e-6)


def test_a_large_fit_is_right_and_the_same_on_any_number_of_threads():
    X, classes = sg.datasets.make_trajectories(100_000, weights=[5, 3, 2], dropout=0.08, random_state=0)
    one, two = (sg.LGMMClassifier(3, random_state=0, n_jobs=n).fit(X) for n in (1, 2))
    assert_frame_equal(one.parameters(), two.parameters(), check_exact=True)
    truth = {"intercept[0]": 10, "linear[0]": 0, "var(intercept)": 1, "var(linear)": 0.05, "var(residual)": 1}
    table = one.parameters().loc[list(truth)]
    assert (abs(table["estimate"] - pd.Series(truth)) < 4 * table["std_error"]).all()
    assert one.score_samples(X).sum() == pytest.approx(one.log_likelihood_, rel=1e-12)
    assert one.weights_[0] == pytest.approx(np.mean(classes == 0), abs=0.003)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("options", [{}, {"time_columns": "time"}, {"family": sg.families.CensoredNormal(floor=-99)}])
def test_memory_is_linear_in_the_visits(options):
    def peak(n_waves):
        X = sg.datasets.make_trajectories(30, times=np.linspace(0, 5, n_waves), time_jitter=0.001, random_state=0)[0]
        tracemalloc.start()
        model = sg.LGMMClassifier(outcome="y", random_effects=["intercept"], n_init=2, random_state=0, **options).fit(X)
        model.transform(X), model.predict_trajectory(X), sg.inference.class_curves(model)
        sg.inference.subject_influence(model, X)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    # Both tables are too large to be read in one block, which takes less memory for each column.
    assert peak(4800) < 4.5 * peak(1200)


SMALL = np.random.default_rng(0).normal(size=(300, 6))
BINARY = (SMALL > 0) * 1.0


def wide(n_waves):
    return np.random.default_rng(0).normal(size=(20, n_waves))


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (sg.GBTMRegressor(101), SMALL, "101 classes, and at most 100"),
        (sg.ClassEnumerator(sg.GBTMRegressor(), 10**12), SMALL, "at most 100 are supported"),
        (sg.GBTMRegressor(), wide(10_001), "10,001 waves.*transposed"),
        (sg.GBTMRegressor(wave_specific=["residual_variances"]), wide(1500), "3,006 parameters.*Use fewer"),
        (sg.GBTMRegressor(lagged="own"), wide(101), "At most 100 are supported with lagged"),
        (sg.UnstructuredMixture(), wide(41), "at most 40 are supported"),
        (sg.LGMMClassifier(degree=4, family="bernoulli"), BINARY, "4 random effects at most.*Name fewer"),
        (sg.LGMMClassifier(degree=2, family="bernoulli", n_nodes=47), BINARY, "over 100,000 nodes. Lower"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_limits_are_refused_before_a_search(model, X, message, monkeypatch):
    monkeypatch.delattr(Training, "packed")
    with pytest.raises(ValueError, match=message):
        model.fit(X)


def test_a_vast_empty_table_is_refused_before_it_is_made():
    long = pd.DataFrame({"id": np.arange(200_000) // 4, "day": np.arange(200_000) * 7919 % 9000, "y": 1.0})
    assert sg.to_wide(long, id="id", time="day", outcome="y").shape == (50_000, 8)
    frequent = pd.concat([long, pd.DataFrame({"id": -1, "day": range(5000), "y": 1.0})])
    tracemalloc.start()
    with pytest.raises(ValueError, match=r"50,000 subjects by 9,000 waves.*times='individual'"):
        sg.to_wide(long, id="id", time="day", outcome="y", times="shared")
    with pytest.raises(ValueError, match="which pads nothing"):
        sg.to_wide(frequent, id="id", time="day", outcome="y", times="individual")
    assert tracemalloc.get_traced_memory()[1] < 100e6
    tracemalloc.stop()


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_interrupt_ends_a_climb_in_every_thread(n_jobs, monkeypatch, request):
    """With no tolerance and 30,000 nodes, these climbs would run for minutes."""
    X = np.random.default_rng(0).integers(2, size=(3000, 12))
    training = Training.read(model_settings(sg.LGMMClassifier(degree=2, family="bernoulli", n_nodes=40)), X, None, None)
    model = Parameterization(training.model, training.specification)
    starts = np.random.default_rng(0).uniform(0.3, 1, (8, model.tape.n_inputs))
    running, ends, changed, original = set(), [], threading.Condition(), runs._climb

    def climb(*arguments):
        running.add(threading.current_thread())
        try:
            ends.append(type(original(*arguments)))
        except KeyboardInterrupt:
            ends.append(KeyboardInterrupt)
            raise
        finally:
            with changed:
                running.discard(threading.current_thread())
                changed.notify()

    monkeypatch.setattr(runs, "_climb", climb)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        runs.climb(training.packed, model, runs.Rules(0, 0, 10**6, n_jobs), runs.Climbs(starts, np.full(8, 50), 0))
    with changed:
        assert changed.wait_for(lambda: not running, 120)
    assert set(ends) == {KeyboardInterrupt}
