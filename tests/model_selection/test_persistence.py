"""Runs of like values in a discrete outcome make no classes."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import skgrowth as sg

pytestmark = [
    pytest.mark.filterwarnings("ignore::skgrowth.exceptions.SolutionWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
N, N_WAVES = 400, 12
STATED = {"outcome": "y", "family": "bernoulli", "random_effects": ["intercept"], "random_state": 0}


def chain(persistence, rise=0.0):
    """Half of the subjects' log odds rise by so much during the study."""
    rng = np.random.default_rng(0)
    odds = 0.5 * rng.normal(size=(N, 1)) - 1.8 + np.outer(np.arange(N) % 2, np.linspace(0, rise, N_WAVES))
    Y = np.zeros((N, N_WAVES))
    Y[:, 0] = rng.uniform(size=N) < expit(odds[:, 0] + persistence / 3)
    for wave in range(1, N_WAVES):
        Y[:, wave] = rng.uniform(size=N) < expit(odds[:, wave] + persistence * Y[:, wave - 1])
    return pd.DataFrame(Y).add_prefix("y_")


def test_the_search_passes_over_classes_that_persistence_explains(tmp_path):
    search = sg.SpecificationSearch(sg.LGMMClassifier(outcome="y", random_state=0), 3).fit(chain(3.0))
    assert search.n_components_ == 1
    assert "fewer classes do better with values that persist" in search.verdict_
    sg.save_model(search, tmp_path / "search.json")
    assert str(sg.load_model(tmp_path / "search.json")) == str(search)
    assert search.set_params(distinct=False).fit(chain(3.0)).n_components_ > 1


@pytest.mark.parametrize("persistence", [0.0, 1.0])
def test_real_classes_stay(persistence):
    search = sg.SpecificationSearch(sg.LGMMClassifier(outcome="y", random_state=0), 3).fit(chain(persistence, 6.0))
    assert search.n_components_ == 2


def test_the_rival_is_a_regression_on_the_last_value_that_was_seen(tmp_path):
    X = chain(3.0).mask(np.random.default_rng(1).uniform(size=(N, N_WAVES)) < 0.1)
    enumeration = sg.ClassEnumerator(sg.LGMMClassifier(**STATED), 2, n_bootstrap=3, blrt_null="rival").fit(X)
    assert "not supported: one population with values that persist" in enumeration.verdict_
    rival = enumeration.rivals_.iloc[0]
    assert rival["params"] is None

    previous = X.ffill(axis=1).shift(axis=1)
    X = X.join([previous.fillna(0).add_prefix("last_"), previous.isna().add_prefix("first_")])
    direct = sg.LGMMClassifier(1, time_varying={"last": "last_y", "first": "first_y"}, **STATED).fit(X)
    assert rival["bic"] == pytest.approx(direct.bic(X), abs=0.1)
    sg.save_model(enumeration, tmp_path / "enumeration.json")
    assert sg.load_model(tmp_path / "enumeration.json").rivals_.at[0, "params"] is None


@pytest.mark.filterwarnings("ignore::skgrowth.exceptions.DataWarning")
def test_binary_outcomes_stay_gaussian_where_the_settings_rule_out_a_logit():
    X = chain(1.0).iloc[:150, :5]
    X = X.join(X[::-1].reset_index(drop=True).add_prefix("other_"))
    model = sg.LGMMClassifier(outcome={"a": "y", "b": "other_y"}, residual_correlation="ar1", random_state=0)
    assert sg.SpecificationSearch(model, 1).fit(X).best_params_["family"] == "gaussian"
