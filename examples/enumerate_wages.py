"""
Classes that do not survive: the wages of young men
===================================================

A class enumeration of 545 men from the National Longitudinal Survey of Youth, seen every year from 1980 to 1987. The
BIC and the BLRT both find two classes. But one population that is not normal fits far better, and a search chooses it.
"""

import skgrowth as sg

X = sg.datasets.load_wages()

model = sg.LGMMClassifier(outcome="log_wage")
enumeration = sg.ClassEnumerator(model, n_components=3, random_state=0).fit(X)
print(enumeration, enumeration.rivals_.drop(columns="params").to_string(), sep="\n\n")

search = sg.SpecificationSearch(model, random_state=0).fit(X)
print("", search, sep="\n")

display = sg.plots.SubjectsDisplay.from_estimator(enumeration, X, xlabel="years since 1980", ylabel="log hourly wage")
display.figure_.savefig("wage_classes.png", dpi=150)
print("\nSaved wage_classes.png")
