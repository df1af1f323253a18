"""The examples run, and the code in the README and the manual does too."""

import re
import runpy
from importlib import import_module
from inspect import ismodule
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot
from sklearn.metrics import roc_auc_score

import skgrowth

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


def run(name):
    return runpy.run_path(str(ROOT / "examples" / name))


def test_enumerate_wages(capsys):
    names = run("enumerate_wages.py")
    assert (names["enumeration"].n_components_, names["search"].n_components_) == (2, 1)
    assert "BLRT p" in capsys.readouterr().out
    assert pyplot.imread("wage_classes.png").std() > 0


def test_search_bilirubin():
    names = run("search_bilirubin.py")
    search, X = names["search"], names["X"]
    assert (search.n_components_, search.supported_, search.continuum_) == (2, True, False)
    assert (X["status"] != "alive").groupby(search.predict(X)).mean().round(2).tolist() == [0.13, 0.76]
    assert pyplot.imread("bilirubin_classes.png").std() > 0


def test_cohort_report():
    names = run("cohort_report.py")
    page = names["path"].read_text(encoding="utf-8")
    assert names["enumeration"].n_components_ == 2
    assert names["schooling"].n_subjects == 545
    assert all(f">{names[model].bic():.1f}<" in page for model in ("enumeration", "gbtm"))
    assert "ethnicity=Hispanic" in page


def test_trial_responders():
    names = run("trial_responders.py")
    effects = names["effects"]
    assert names["enumeration"].n_components_ == 2
    for row, truth in {"mild": 0, "severe": -1.2}.items():
        assert effects.at[row, "lower"] < truth < effects.at[row, "upper"]
    assert effects.at["severe", "upper"] < names["average"].at["everyone", "estimate"] < effects.at["mild", "lower"]
    assert effects.at["difference", "p_value"] < 0.001
    assert pyplot.imread("trial_responders.png").std() > 0


def test_lab_risk_model():
    names = run("lab_risk_model.py")
    auc, risk = names["scores"]["AUC"], names["risks"]["trajectory features"]
    assert auc["trajectory features"] == pytest.approx(auc["last value"], abs=0.02)
    assert auc["trajectory features"] > auc["age alone"] + 0.3
    assert risk.mean() == pytest.approx(names["y"].mean(), abs=0.02)
    assert pyplot.imread("calibration.png").std() > 0


def test_paper_tables():
    names = run("paper_tables.py")
    page, ratios = names["path"].read_text(encoding="utf-8"), names["survival"].estimates
    assert names["search"].supported_
    assert ratios.at["rising vs stable", "ratio_lower"] > 2
    curves = skgrowth.inference.class_curves(names["search"], [0, 10])["estimate"].unstack()
    assert curves.at["stable", 10] < 1.5 < 3 * curves.at["rising", 0] < curves.at["rising", 10]
    assert "rising vs stable" in Path("bilirubin_tables.rtf").read_text(encoding="ascii")
    assert "<h3>Death or a transplant after the landmark</h3>" in page
    assert "hazard ratio" in page
    assert pyplot.imread("hazard_ratios.png").std() > 0


def test_offending():
    names = run("offending.py")
    assert names["enumeration"].n_components_ == 3
    assert (names["model"].predict_class(names["X"]) == names["kind"]).mean() > 0.95
    inflation = names["model"].parameters().loc["zero_inflation"]
    assert inflation["lower"] < np.log(0.2 / 0.8) < inflation["upper"]
    odds = names["predictors"].estimates.loc["adversity"]
    assert (odds["lower"] < np.exp([0.3, 1])).all()
    assert (odds["upper"] > np.exp([0.3, 1])).all()
    assert pyplot.imread("offending.png").std() > 0


def test_bounded_scale():
    names = run("bounded_scale.py")
    bic = names["table"]["bic"]
    assert bic["beta link"].max() < bic["Gaussian"].min()
    assert abs(names["sensitivity"].at["slope1~treated", "shift"]) < 0.5
    assert pyplot.imread("bounded_scale.png").std() > 0


def test_biomarker_survival():
    names = run("biomarker_survival.py")
    patients, risk = names["X"].loc[names["risks"].index], names["risks"]["at year 4"]
    known = patients["died"] | (patients["followed"] > 7)
    assert roc_auc_score(patients.loc[known, "followed"] <= 7, risk[known]) > 0.8
    assert pyplot.imread("biomarker_survival.png").std() > 0


def code_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))


@pytest.mark.parametrize(
    "page", [p for p in [ROOT / "README.md", *sorted(ROOT.glob("doc/*.md"))] if code_of(p)], ids=lambda p: p.name
)
def test_code_in_the_docs(page):
    names = {}
    exec(code_of(page), names)
    assert "sg" in names


def test_reading_growth():
    table = run("reading_growth.py")["table"]
    assert list(table["df"]) == [5, 1, 3, 4]
    assert table["chi2"].idxmax() == "linear"


def test_enumeration_study():
    table = run("enumeration_study.py")["study"](1, [150], [2]).droplevel(["subjects", "misfit"])
    assert table.at["latent basis", "right"] == 1
    assert table.at["latent basis", "ARI"] > 0.8


def test_the_api_page_lists_every_public_name():
    page = (ROOT / "doc" / "api.md").read_text(encoding="utf-8")
    listed = [
        getattr(import_module(module), name)
        for module, table in re.findall(r"currentmodule:: (\S+)(.*?)```", page, re.DOTALL)
        for name in re.findall(r"^   (\w+)$", table, re.MULTILINE)
    ]
    public = [getattr(skgrowth, name) for name in skgrowth.__all__]
    public += [getattr(module, name) for module in filter(ismodule, public) for name in module.__all__]
    assert set(listed) == {each for each in public if not ismodule(each)}
