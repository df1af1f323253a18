"""
From raw visits to a paper's tables
===================================

Which courses does bilirubin take in a liver disease, who follows them, and what do they foretell? The search finds the
classes. They are then related to age and sex, and to death or a transplant, without being changed. Survival is counted
from a landmark, and only the visits before it say which class a patient is in.
"""

import skgrowth as sg
from skgrowth import inference

LANDMARK = 3.2  # years; the visit at three years may come a little late

long = sg.datasets.load_bilirubin(long=True)
X = sg.to_wide(long, id="id", time="year", outcome="bilirubin")
X["failed"] = X["status"] != "alive"

model = sg.LGMMClassifier(outcome="bilirubin", time_columns="year")
search = sg.SpecificationSearch(model, random_state=0).fit(X)
print(search.verdict_, inference.class_shares(search).round(2), sep="\n")

predictors = inference.membership_predictors(search, X, ["age", "sex"], method="two_step", reference=0)
survival = inference.distal_survival(
    search, X, ("followed", "failed"), covariates=["age", "sex"], at=LANDMARK, times=[5, 10], reference=0
)
print("", predictors, "", survival, sep="\n")
sg.plots.ForestDisplay.from_result(survival).figure_.savefig("hazard_ratios.png", dpi=150)

analyses = {"Who follows which course": predictors, "Death or a transplant after the landmark": survival}
path = sg.write_report(search, X, "bilirubin_report.html", analyses=analyses, xlabel="years since enrolment")
print(f"\nWrote {path.name}")
