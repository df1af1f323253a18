"""Saved models: what comes back, what a file holds, and files of every released format."""

import json
import os
import re
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catalogue import FUNCTIONS, MODELS, cohort, gbtm, lgmm
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal
from richer import RICHER, richer, richer_cohort
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

import skgrowth as sg
from skgrowth import families, inference
from skgrowth._io.files import FORMAT, _checksum

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # few starts, on few subjects
X, STORED = cohort(), Path(__file__).parents[1] / "saved"
#: What format 1 could not hold. They are fitted to `richer_cohort`.
LATER = {name: richer(name) for name in RICHER} | {
    "association": lgmm("y", time_columns="t", event=("end", "died"), event_association="level", dropout=True),
    "skew t": lgmm("y", family="skew_t", residual_correlation="ou", equal=["linear"]),
    "probit": lgmm("level", family=families.Ordinal(link="probit"), n_components=1),
    "zinb": gbtm("count", family="zinb"),
    "freed": lgmm("y", free=["intercept@y_2", "cov(residual@y_0,residual@y_1)"]),
    "link": lgmm("skewed", family=families.LatentProcess(knots=3)),
    "search": sg.SpecificationSearch(lgmm("y"), 2, random_state=0),
    "named": gbtm("y"),
}
RELEASED = {1: list(MODELS), 2: [*MODELS, *LATER]}  # the formats that have sample files, and their models


@cache
def fit(name):
    if name in MODELS:
        return clone(MODELS[name]).fit(X)
    model = clone(LATER[name]).fit(richer_cohort())
    return model.name_classes(["low", "high"], order=["high", "low"]) if name == "named" else model


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_is_the_same(name, path):
    model = fit(name)
    loaded = sg.load_model(sg.save_model(model, path), functions=FUNCTIONS)
    assert repr(loaded) == repr(model)
    assert str(loaded) == str(model)
    for method in ("predict", "transform", "predict_trajectory", "score_samples"):
        assert_array_equal(getattr(loaded, method)(X), getattr(model, method)(X))
    assert_frame_equal(loaded.parameters(), model.parameters(), check_exact=True)
    assert_frame_equal(loaded.starts_, model.starts_, check_exact=True)
    assert_frame_equal(loaded.sample(X=X)[0], model.sample(X=X)[0], check_exact=True)
    assert_frame_equal(inference.subject_influence(loaded, X), inference.subject_influence(model, X))
    assert vars(loaded).keys() == vars(model).keys()
    assert sg.save_model(loaded, path.with_name("again")).read_bytes() == path.read_bytes()


def test_an_enumeration_comes_back_whole(path):
    splitter = KFold(2, shuffle=True, random_state=0)
    model = clone(MODELS["enumeration"]).set_params(cv=splitter, random_state=np.random.default_rng(0)).fit(X)
    loaded = sg.load_model(sg.save_model(model, path))
    assert_frame_equal(loaded.results_, model.results_, check_exact=True)
    assert_series_equal(loaded.choices_, model.choices_)
    assert loaded.best_estimator_ is loaded.estimators_[model.n_components_]
    assert loaded.cv is loaded.random_state is None
    assert "GRoLTS" in sg.write_report(loaded, X, path.with_name("report.html")).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("estimator", "y"),
    [(sg.LGMMClassifier, X["arm"]), (sg.LGMMClassifier, X["died"].astype("datetime64[s]")), (sg.GBTMRegressor, X["d"])],
)
def test_y_and_arrays(estimator, y, path):
    waves = X.filter(regex="^y_").to_numpy()
    model = estimator(random_state=0).fit(waves, y)
    assert_array_equal(sg.load_model(sg.save_model(model, path)).predict(waves), model.predict(waves))


def test_a_file_holds_no_subjects_data(path):
    sizes = []
    for n in (120, 6000):
        data = cohort(n).rename(index="patient-{}".format)
        weights, known = np.random.default_rng(0).uniform(1, 2, n), np.where(np.arange(n) % 7, -1, data["d"] > 1)
        model = clone(MODELS["covariates"]).set_params(weight_type="sampling").fit(data, None, weights, known)
        text = sg.save_model(model, path).read_text()
        sizes.append(len(text))
        values = data[["x", *data.filter(regex="^[ytv]_")]].assign(weight=weights).stack().dropna()
        assert "patient-" not in text
        assert sum(repr(value) in text for value in values) <= 20  # the ranges of the outcome and of the times
    assert sizes[1] < 1.1 * sizes[0]

    with pytest.raises(ValueError, match="Pass them to load_model"):
        sg.load_model(path).class_diagnostics(data)
    with pytest.raises(ValueError, match="sample_weight is not what"):
        sg.load_model(path, sample_weight=weights[::-1])
    loaded = sg.load_model(path, sample_weight=weights, known_class=known)
    assert_frame_equal(loaded.class_diagnostics(data), model.class_diagnostics(data))


def test_custom_functions_are_asked_for_and_checked(path):
    sg.save_model(fit("functions"), path)
    with pytest.raises(ValueError, match=r"Pass functions=\{'root'"):
        sg.load_model(path)
    with pytest.raises(ValueError, match="functions are not those"):
        sg.load_model(path, functions={"root": np.log1p})


def resealed(text, old, new):
    saved = json.loads(text.replace(old, new))
    return json.dumps(saved | {"sha256": _checksum(saved["content"])})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged.*not JSON"),
        (lambda text: "", "not JSON"),
        (lambda text: "[1, 2]", "not written by"),
        (lambda text: text.replace('"n_subjects": 120', '"n_subjects": 121'), "damaged.*changed"),
        (lambda text: text.replace(f'"version": {FORMAT}', f'"version": {FORMAT + 1}'), "Upgrade skgrowth"),
        (lambda text: resealed(text, '"$": "no shape"', '"$": "os.system"'), "damaged.*no model"),
    ],
)
def test_damaged_and_newer_files(change, message, path):
    path.write_text(change(sg.save_model(fit("unstructured"), path).read_text()))
    with pytest.raises(ValueError, match=message):
        sg.load_model(path)


def test_reformatting_is_no_damage(path):
    saved = json.loads(sg.save_model(fit("unstructured"), path).read_text())
    path.write_text(json.dumps(saved, indent=2), encoding="utf-8-sig", newline="\r\n")
    assert sg.load_model(path).bic() == fit("unstructured").bic()


def test_saving_over_a_file_keeps_its_permissions(path):
    path.touch(0o600)
    before = path.stat().st_mode
    assert sg.save_model(fit("unstructured"), path).stat().st_mode == before


def test_a_failed_write_leaves_the_old_file(path, monkeypatch):
    before = sg.save_model(fit("unstructured"), path).read_bytes()

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*model\.json"):
        sg.save_model(fit("dropout"), path)
    with pytest.raises(NotFittedError):
        sg.save_model(sg.GBTMRegressor(), path)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [before]


@pytest.mark.parametrize(("number", "name"), [(number, name) for number, names in RELEASED.items() for name in names])
def test_every_format_still_opens(number, name, tmp_path):
    with zipfile.ZipFile(STORED / f"format-{number}.zip") as archive:
        model = sg.load_model(archive.extract(f"{name}.json", tmp_path), functions=FUNCTIONS)
        expected = json.loads(archive.read("expected.json"))[name]
        rows = pd.read_json(archive.open("rows.json"), orient="table") if name in LATER else X[:8]
    for key, found in answers(model, rows).items():
        assert_allclose(found, np.array(expected[key], float), rtol=1e-7, atol=1e-9, err_msg=key)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_from_format_1_is_whole(name, tmp_path, path):
    """It knows its training data, its settings fit it again, and it can be saved in the present format."""
    with zipfile.ZipFile(STORED / "format-1.zip") as archive:
        model = sg.load_model(archive.extract(f"{name}.json", tmp_path), functions=FUNCTIONS)
    if name not in ("mixed", "links"):  # their data come from exp(), whose last bit differs between machines
        assert inference.cluster_errors(model, X, X.index // 3).df == 39
    assert clone(model).fit(X).n_parameters_ == model.n_parameters_
    again = sg.load_model(sg.save_model(model, path), functions=FUNCTIONS)
    assert_frame_equal(again.parameters(), model.parameters(), check_exact=True)


@pytest.mark.parametrize("name", MODELS)
def test_a_file_names_no_private_class(name, path):
    types = set(re.findall(r'"\$": "(.*?)"', sg.save_model(fit(name), path).read_text()))
    of_values = {"array", "bytes", "column", "dict", "float", "frozenset", "function", "table", "tuple", "no shape"}
    assert types <= {*of_values, *sg.basis.__all__, *sg.families.__all__}


def test_another_program_can_read_the_estimates_and_their_covariance(path):
    saved = json.loads(sg.save_model(fit("covariates"), path).read_text())["content"]["model"]["fit"]
    table, covariance = fit("covariates").parameters(), saved["covariance"]
    assert saved["estimates"] == table["estimate"].to_dict()
    assert_allclose(np.diag(np.reshape(covariance["items"], covariance["shape"])), table["std_error"] ** 2)


def answers(model, rows):
    found = {method: getattr(model, method)(rows) for method in ("transform", "predict_trajectory", "score_samples")}
    return found | {"table": model.parameters()[["estimate", "std_error"]].to_numpy(), "bic": model.bic()}


@pytest.mark.parametrize(("name", "method"), [("regressor", "predict"), ("classifier", "predict_proba")])
def test_a_model_of_format_1_predicts_y_as_it_did(name, method, wages, tmp_path):
    with zipfile.ZipFile(STORED / "format-1-with-y.zip") as archive:
        model, expected = (
            sg.load_model(archive.extract(f"{name}.json", tmp_path)),
            json.loads(archive.read("expected.json")),
        )
    for each in (model, sg.load_model(sg.save_model(model, tmp_path / "again.json"))):
        assert_allclose(getattr(each, method)(wages[model.feature_names_in_][:8]), expected[name], rtol=1e-9)


def test_a_model_of_format_1_keeps_its_rules_of_quadrature(wages, tmp_path):
    """Its variances are so large that today's rules give other scores."""
    with zipfile.ZipFile(STORED / "format-1-binary.zip") as archive:
        model = sg.load_model(archive.extract("union.json", tmp_path))
        expected = json.loads(archive.read("expected.json"))
    for each in (model, sg.load_model(sg.save_model(model, tmp_path / "again.json"))):
        rows = wages[model.feature_names_in_][:8]
        assert_allclose(each.score_samples(rows), expected["score_samples"], rtol=1e-9)
        assert_allclose(each.predict_proba(rows), np.array(expected["transform"])[:, :2], rtol=1e-7)
        # The posterior's moments come from the rule's derivatives, which are as accurate as the rule.
        assert_allclose(each.predict_trajectory(rows), expected["predict_trajectory"], atol=1e-3)


if __name__ == "__main__":
    with zipfile.ZipFile(STORED / f"format-{FORMAT}.zip", "x", zipfile.ZIP_DEFLATED) as new:
        for each in RELEASED[FORMAT]:
            new.write(draft := sg.save_model(fit(each), STORED / "draft.json"), f"{each}.json")
            draft.unlink()
        new.writestr("rows.json", richer_cohort()[:8].to_json(orient="table", double_precision=15))
        results = {
            each: answers(fit(each), richer_cohort()[:8] if each in LATER else X[:8]) for each in RELEASED[FORMAT]
        }
        new.writestr("expected.json", json.dumps(results, default=np.ndarray.tolist))
