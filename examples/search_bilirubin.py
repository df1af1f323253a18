"""
Classes that survive: bilirubin in a disease of the liver
=========================================================

A search over the number of classes and the specification, for 312 patients at the Mayo Clinic. The model never sees who
died or had a transplant, so that is an outside check on its classes.
"""

import skgrowth as sg

X = sg.datasets.load_bilirubin()

model = sg.LGMMClassifier(outcome="bilirubin", time_columns="year")
search = sg.SpecificationSearch(model, random_state=0).fit(X)
print(search)

fates = sg.inference.distal_outcome(search, X.assign(failed=X["status"] != "alive"), "failed")
print("\nDeath or transplant, by class", fates, sep="\n")

display = sg.plots.StabilityDisplay.from_estimator(search, xlabel="years since enrolment", ylabel="bilirubin (mg/dl)")
display.figure_.savefig("bilirubin_classes.png", dpi=150)
print("\nSaved bilirubin_classes.png")
