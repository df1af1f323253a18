"""
From raw visits to a paper's tables
===================================

Which courses does bilirubin take in a liver disease, who follows them, and what do they foretell? The search finds the
classes, which are named once for every table and figure. They are then related to age and sex, and to death or a
transplant, without being changed. Survival is counted from a landmark, and only the visits before it say which class a
patient is in. The report's tables are also written for a word processor and for LaTeX.
"""

import skgrowth as sg
from skgrowth import inference

LANDMARK = 3.2  # years; the visit at three years may come a little late
AXES = {"xlabel": "years since enrolment", "ylabel": "bilirubin (mg/dl)"}

long = sg.datasets.load_bilirubin(long=True)
X = sg.to_wide(long, id="id", time="year", outcome="bilirubin")
X["failed"] = X["status"] != "alive"

model = sg.LGMMClassifier(outcome="bilirubin", time_columns="year")
search = sg.SpecificationSearch(model, random_state=0).fit(X)
print(search.verdict_, inference.class_curves(search, [0, 5, 10]).round(1), sep="\n")

# %%
# One class stays low, and the other rises. The stable one goes last, which makes it the reference of every ratio. The
# rising class's observed means fall short of its curve, because its sickest patients are no longer seen.

search = search.name_classes(["stable", "rising"], order=["rising", "stable"])
print("", inference.class_shares(search).round(2), sep="\n")
sg.plots.TrajectoryDisplay.from_estimator(search, X, **AXES).figure_.savefig("courses.png", dpi=150)

predictors = inference.membership_predictors(search, X, ["age", "sex"], method="two_step")
survival = inference.distal_survival(
    search, X, ("followed", "failed"), covariates=["age", "sex"], at=LANDMARK, times=[5, 10]
)
print("", predictors, "", survival, sep="\n")
sg.plots.ForestDisplay.from_result(survival).figure_.savefig("hazard_ratios.png", dpi=150)

path = sg.write_report(
    search,
    X,
    "bilirubin_report.html",
    tables=["bilirubin_tables.rtf", "bilirubin_tables.tex"],
    describe=["age", "sex"],
    analyses={"Who follows which course": predictors, "Death or a transplant after the landmark": survival},
    **AXES,
)
print(f"\nWrote {path.name}, bilirubin_tables.rtf and bilirubin_tables.tex")
