"""
From laboratory values to a validated risk model
================================================

Which patients with a liver disease, alive two years after enrolment, will die or need a transplant in the next four?
The long table of bilirubin values becomes one row for each patient, and the models are judged on patients whom they
have not seen, beside what one would write by hand. Bilirubin is measured with little noise and these patients have
about three values each, so here the features only match the last value.

Nothing leaks: no visit after the landmark is read, and every step is fitted anew within each fold. The patients
whose follow-up ended between the landmark and the horizon are left out. Where there are many, use a joint model and
``inference.risk_scorer``, which allow for censoring.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.calibration import CalibrationDisplay
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import skgrowth as sg

LANDMARK, HORIZON = 2.2, 4  # years; the visit at two years may come a little late

long = sg.datasets.load_bilirubin(long=True)
X = sg.nest(long.assign(bilirubin=np.log(long["bilirubin"])), id="id", time="year")
X = X[(X["followed"] > LANDMARK) & ((X["status"] != "alive") | (X["followed"] > LANDMARK + HORIZON))]
y = X["followed"] <= LANDMARK + HORIZON
X = X[["year", "bilirubin", "age"]]


def last_mean_and_slope(table):
    rows = []
    for years, values in zip(table["year"], table["bilirubin"], strict=True):
        early = np.array(years) <= LANDMARK
        years, values = np.array(years)[early], np.array(values)[early]
        rows.append([values[-1], values.mean(), np.polyfit(years, values, 1)[0] if len(years) > 1 else 0])
    return np.array(rows)


def risk_model(features):
    columns = make_column_transformer((features, ["year", "bilirubin"]), ("passthrough", ["age"]))
    return make_pipeline(columns, StandardScaler(), LogisticRegression())


trajectory = sg.TrajectoryFeatures("bilirubin", time="year", at=LANDMARK, horizon=HORIZON, random_state=0)
models = {
    "age alone": risk_model("drop"),
    "last value": risk_model(FunctionTransformer(lambda table: last_mean_and_slope(table)[:, :1])),
    "last, mean and slope": risk_model(FunctionTransformer(last_mean_and_slope)),
    "trajectory features": risk_model(trajectory),
}
folds = StratifiedKFold(10, shuffle=True, random_state=0)
risks = {name: cross_val_predict(model, X, y, cv=folds, method="predict_proba")[:, 1] for name, model in models.items()}
scores = pd.DataFrame(
    {name: {"AUC": roc_auc_score(y, risk), "Brier": brier_score_loss(y, risk)} for name, risk in risks.items()}
).T
print(f"{len(y)} patients, of whom {y.sum()} had the event", scores.round(3), sep="\n")

figure, axes = plt.subplots(figsize=(5, 5), layout="constrained")
for name in ("last value", "trajectory features"):
    CalibrationDisplay.from_predictions(y, risks[name], n_bins=5, strategy="quantile", name=name, ax=axes)
axes.set(xlabel="predicted risk, by fifths of the patients", ylabel="share who died or had a transplant")
figure.savefig("calibration.png", dpi=150)

new_patient = pd.DataFrame({"year": [[0, 0.6, 1.9]], "bilirubin": [np.log([1.1, 1.8, 3.4])], "age": [52]})
risk = models["trajectory features"].fit(X, y).predict_proba(new_patient)[0, 1]
print(f"\nA new patient whose bilirubin has tripled: {risk:.0%}")
