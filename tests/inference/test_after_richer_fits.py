"""The analyses and the report, after fits with missing covariates, clusters or indicators."""

import numpy as np
import pytest
from catalogue import LEVEL, cohort
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from report_page import Page

import skgrowth as sg
from skgrowth import inference

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X = cohort(300).assign(site=np.arange(300) % 30)
GAPS = X.assign(x=X["x"].mask(np.arange(300) % 5 == 0))
WITH_X = {"membership_covariates": ["x"], "growth_covariates": ["x"]}


@pytest.mark.parametrize(
    "analysis",
    [
        lambda model, data: inference.distal_outcome(model, data, "d").estimates,
        lambda model, data: inference.distal_outcome(model, data, "d", method="bch").estimates,
        lambda model, data: inference.distal_survival(model, data, ("end", "died"), at=1.5).estimates,
        inference.class_shares,
    ],
)
def test_gaps_in_an_unrelated_covariate_change_little(analysis):
    whole, gapped = (analysis(LEVEL(**WITH_X).fit(data), data) for data in (X, GAPS))
    assert ((gapped["estimate"] - whole["estimate"]).abs() < whole["std_error"] / 3).all()  # BCH reassigns a few
    assert_allclose(gapped["std_error"], whole["std_error"], rtol=0.1)


def test_a_nested_model_lends_its_clusters():
    model = LEVEL(nested=sg.Nested("site")).fit(X)
    own, stated = (inference.distal_outcome(model, X, "d", clusters=each).estimates for each in (None, "site"))
    assert_frame_equal(own, stated)


@pytest.mark.parametrize(
    ("model", "data"),
    [(LEVEL(**WITH_X), GAPS), (LEVEL(nested=sg.Nested("site")), X), (LEVEL(sg.Indicators({"y": "y", "z": "z"})), X)],
    ids=["gaps", "clusters", "indicators"],
)
def test_the_report_is_whole(model, data, tmp_path):
    named = model.fit(data).name_classes(["low", "high"], order=[1, 0])
    page = Page(sg.write_report(named, data, tmp_path / "report.html"))
    assert page.table("finding")["share"].tolist()[:2] == [f"{share:.1%}" for share in model.weights_[::-1]]
    assert page.table("waves")["implied mean"].str.len().all()
    assert page.table("explained")["total"].astype(float).between(0.5, 1).all()
