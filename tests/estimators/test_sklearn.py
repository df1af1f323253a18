import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import skgrowth as sg


def enumerator(estimator):
    # The checks pass sample weights, and criteria need to know what kind.
    return sg.ClassEnumerator(estimator(weight_type="frequency"), 2, n_bootstrap=2, progress=False)


ESTIMATORS = [
    sg.GBTMRegressor(),
    sg.LGMMClassifier(),
    sg.LatentGrowthCurve(),
    sg.UnstructuredMixture(),
    sg.TrajectoryFeatures(),
    sg.SpecificationSearch(sg.LGMMClassifier(weight_type="frequency"), 2, candidates={"degree": [0, 1]}),
    enumerator(sg.GBTMRegressor),
    enumerator(sg.LGMMClassifier),
]


def exceptions(estimator):
    if isinstance(getattr(estimator, "estimator", estimator), sg.GBTMRegressor):
        return {"check_regressors_no_decision_function": "predict_proba gives the class posteriors"}
    return {}


# The checks' data are noise, which earns every warning that skgrowth has.
noisy = pytest.mark.filterwarnings(
    *(f"ignore::skgrowth.exceptions.{kind}Warning" for kind in ("Data", "Identification", "Solution")),
    "ignore::sklearn.exceptions.ConvergenceWarning",
)


@noisy
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=exceptions)
def test_estimator_checks(estimator, check):
    check(estimator)


@noisy
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_grid_search_scores_by_log_likelihood(cohort):
    search = GridSearchCV(sg.LGMMClassifier(random_state=0), {"n_components": [1, 3]}, cv=3).fit(cohort)
    assert search.best_params_ == {"n_components": 3}


@pytest.mark.parametrize("enumerated", [False, True])
def test_in_a_pipeline_y_cannot_reach_the_classes(enumerated):
    X, classes = sg.datasets.make_trajectories(150, missing=0.1, random_state=0)
    X.index = [f"p{i}" for i in X.index]
    model = sg.LGMMClassifier(3, random_state=0)
    step = sg.ClassEnumerator(model, [3], n_bootstrap=0) if enumerated else model
    columns = ColumnTransformer([("growth", step, list(X.columns))])
    pipeline = make_pipeline(columns, LogisticRegression(max_iter=1000)).set_output(transform="pandas")
    features = clone(pipeline).fit(X, classes == 1)[0].transform(X)
    assert list(features.columns) == [
        f"growth__{name}" for name in ("class_0", "class_1", "class_2", "intercept", "linear")
    ]
    assert features.index.equals(X.index)
    assert_array_equal(features, clone(step).fit(X).transform(X))
    assert (cross_val_predict(pipeline, X, classes == 1, cv=3) == (classes == 1)).mean() > 0.95


def test_a_pickle_predicts_alike_and_holds_no_subject(cohort):
    for model in (sg.LGMMClassifier(3, random_state=0), sg.ClassEnumerator(sg.GBTMRegressor(), [3], n_bootstrap=0)):
        saved = pickle.dumps(model.fit(cohort))
        assert_array_equal(pickle.loads(saved).transform(cohort), model.transform(cohort))
        assert str(pickle.loads(saved)) == str(model)
        assert np.float64(cohort.iloc[0, 0]).tobytes() not in saved
