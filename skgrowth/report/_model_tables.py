"""The tables that compare the models, and those that describe the chosen one."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skgrowth import inference
from skgrowth._estimators.growth_curve import LatentGrowthCurve
from skgrowth._optimize.runs import FAILED, PROPER, SCREENED_OUT
from skgrowth._results.criteria import CRITERIA
from skgrowth._results.naming import class_title, wave_names
from skgrowth._results.results import FitResults, Fitted
from skgrowth._results.tables import has_names, p_text
from skgrowth._utils.typing import Booleans, Floats, Table
from skgrowth.inference._comparison import RATIOS
from skgrowth.model_selection import ClassEnumerator, compare_models
from skgrowth.model_selection._comparison import class_columns, class_courses
from skgrowth.plots._curves import outside_follow_up
from skgrowth.plots._disclosure import Disclosure
from skgrowth.plots._starts import reached_best
from skgrowth.plots._survival import event_curves
from skgrowth.report._analysis import Analysis
from skgrowth.report._cells import WITHHELD, by_class, cell, formatted, level, number, number_within
from skgrowth.report._withholding import without_cells, without_classes, without_rows

OUTSIDE = "outside the class's follow-up"


def estimates(table: pd.DataFrame, alpha: float, title: str = "estimate") -> pd.DataFrame:
    """Any table of estimates, errors and intervals."""
    styles = [partial(number_within, width=width) for width in table["upper"] - table["lower"]]
    bounded = table.filter(["estimate", *RATIOS, "lower", "upper"])
    table = table.assign(**{name: list(map(cell, values, styles)) for name, values in bounded.items()})
    table["interval"] = [low and f"{low} to {high}" for low, high in zip(table["lower"], table["upper"], strict=True)]
    if "status" in table:
        table["status"] = table["status"].replace("free", "")
    columns: dict[str, Any] = {
        "of_class": ("class", ""),
        "estimate": (title, number),
        "odds_ratio": ("odds ratio", number),
        "rate_ratio": ("rate ratio", number),
        "hazard_ratio": ("hazard ratio", number),
        "std_error": ("std. error", number),
        "interval": (f"{level(alpha)} interval", ""),
        "p_value": ("p", p_text),
        "status": ("note", ""),
        "reference": ("reference", ""),
    }
    return formatted(table, columns)


def parameters(disclosure: Disclosure, errors: str | inference.Errors, alpha: float) -> pd.DataFrame:
    """Variances get no p-value, since Wald's test does not hold on a boundary."""
    table = disclosure.fit.parameters(errors, alpha)
    table = without_rows(table, table.index.isin(disclosure.parameters))
    if has_names(table):
        table["of_class"] = table["class"]
    return estimates(table.assign(p_value=table["p_value"].mask(table.index.str.startswith("var("))), alpha)


def variance_tests(tests: pd.DataFrame) -> pd.DataFrame | str:
    if tests.empty:
        return "A model with no assumed shape has no random effects to test."
    columns: dict[str, Any] = {
        "unscaled_statistic": ("plain statistic", ".2f"),
        "scaling": ("scaling", ".2f"),
        "statistic": ("scaled statistic", ".2f"),
        "df": ("df", ".0f"),
        "p_value": ("p", p_text),
        "note": ("note", ""),
    }
    return formatted(tests.rename_axis("variance of"), columns)


def comparison(models: Mapping[str, Fitted], disclosures: list[Disclosure]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The models' fit, and their classes' shares and shapes."""
    table = compare_models(models).rename_axis(["model", "K"])
    columns = {
        "log_likelihood": ("LL", ".2f"),
        "n_parameters": ("params", ".0f"),
        **{name: (name.upper(), ".1f") for name in CRITERIA},
        "delta_bic": ("ΔBIC", "z.1f"),
        "entropy": ("entropy", ".3f"),
        "cautions": ("note", ""),
    }
    shapes = pd.DataFrame([_shares_and_courses(each) for each in disclosures], index=table.index)
    return formatted(table, columns), by_class(shapes, "")


def courses(disclosure: Disclosure, outcome: str) -> list[str]:
    """Of the outcome's own classes, as far as they may be shown."""

    def hidden(times: Floats) -> Booleans:
        return disclosure.hidden(outcome, times) | outside_follow_up(times, disclosure.follow_up(outcome))

    return [course or WITHHELD for course in class_courses(disclosure.fit, outcome, hidden)]


def _shares_and_courses(disclosure: Disclosure) -> dict[str, str]:
    """For each of the model's classes, its share and its course in every outcome."""
    return class_columns(disclosure.fit, partial(courses, disclosure))


def n_reached_best(fit: FitResults) -> int:
    return int(reached_best(fit.solution.starts, fit.solution.log_likelihood).sum())


def rivals(table: pd.DataFrame) -> pd.DataFrame:
    columns = {
        "n_components": ("K", ""),
        "log_likelihood": ("LL", ".2f"),
        "n_parameters": ("params", ""),
        "bic": ("BIC", ".1f"),
        "delta_bic": ("ΔBIC", ".1f"),
    }
    return formatted(table.set_index("rival").rename_axis("with"), columns)


def search(enumeration: ClassEnumerator) -> pd.DataFrame:
    def row(fit: FitResults) -> dict[str, Any]:
        status = fit.solution.starts["status"]
        n_best = n_reached_best(fit)
        return {
            "starts": len(status),
            "screened out": (status == SCREENED_OUT).sum(),
            "reached the best": n_best,
            "of which replications": fit.solution.replications,
            "other proper": (status == PROPER).sum() - n_best,
            "degenerate": (~status.isin([PROPER, SCREENED_OUT, FAILED])).sum(),
            "failed": (status == FAILED).sum(),
            "iterations of the best": fit.solution.n_iter,
            "converged": "yes" if fit.solution.converged else "no",
        }

    rows = [row(model.fit_results_) for model in enumeration.estimators_.values()]
    table = pd.DataFrame(rows, index=enumeration.results_.index)
    table["BLRT draws"] = enumeration.results_["blrt_draws"].replace(0, np.nan).astype("Int64")
    return formatted(table.rename_axis("K"), {name: (name, "") for name in table})


def classes(fit: FitResults, X: Table) -> pd.DataFrame:
    posteriors = inference.classification_table(fit, X).set_axis(fit.classes())
    posteriors.columns = [f"in {class_title(label)}" for label in fit.classes()]
    columns = {
        "estimated_share": ("estimated share", ".1%"),
        "assigned_share": ("assigned share", ".1%"),
        "n_assigned": ("n assigned", ",.0f"),
        "appa": ("APPA", ".3f"),
        "occ": ("OCC", ",.1f"),
    }
    columns |= {name: (name, ".3f") for name in posteriors}
    return formatted(fit.class_diagnostics(X).join(posteriors), columns)


def by_outcome(analysis: Analysis, table: Callable[[Analysis, str], pd.DataFrame]) -> pd.DataFrame:
    """A table for each repeated measure, under its name if there are several."""
    tables = {process.name: table(analysis, process.name) for process in analysis.fit.model.repeated}
    return pd.concat(tables, names=["outcome"]) if len(tables) > 1 else tables.popitem()[1]


def class_means(analysis: Analysis) -> pd.DataFrame:
    curves = by_outcome(analysis, _class_means)
    return estimates(curves.rename("{:.10g}".format, level="time"), analysis.alpha, "mean")


def _shown_times(analysis: Analysis, outcome: str) -> Floats | None:
    """None for the waves or, if the visits have more times than there are waves, a few round times."""
    process = analysis.fit.model.process(outcome)
    visits = np.unique(analysis.panel.waves(process.waves).observations.times)
    return _round_times(visits) if len(visits) > len(process.labels) else None


def _class_means(analysis: Analysis, outcome: str) -> pd.DataFrame:
    times = _shown_times(analysis, outcome)
    curves = inference.class_curves(analysis.fit, times, outcome=outcome, errors=analysis.errors, alpha=analysis.alpha)
    curves["status"] = np.where(curves["extrapolated"], OUTSIDE, "")
    hidden = analysis.disclosure.hidden(outcome, curves.loc[curves.index[0][0]].index.to_numpy())
    return without_rows(curves, hidden.ravel())


def _round_times(times: Floats) -> Floats:
    """A few round numbers within the range of the times."""
    from matplotlib.ticker import MaxNLocator

    ticks = np.asarray(MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(times.min(), times.max()))
    return ticks[(times.min() <= ticks) & (ticks <= times.max())] if np.ptp(times) else times[:1]


def effect_sizes(analysis: Analysis) -> pd.DataFrame | str:
    """The table, or why there is none."""
    try:
        table = by_outcome(analysis, _effect_sizes)
    except ValueError as refusal:
        return f"There are no effect sizes. {refusal}"
    return estimates(table.droplevel("effect"), analysis.alpha, "d")


def _effect_sizes(analysis: Analysis, outcome: str) -> pd.DataFrame:
    table = inference.effect_sizes(analysis.fit, outcome=outcome, errors=analysis.errors, alpha=analysis.alpha)
    process = analysis.fit.model.process(outcome)
    # Where the change behind an effect size starts and ends.
    times = np.clip([np.nanmin(process.wave_times), np.nanmax(process.wave_times)], *process.time_range)
    ends = inference.class_curves(analysis.fit, times, outcome=outcome, errors=analysis.errors)
    table["status"] = np.where(ends["extrapolated"].to_numpy().reshape(-1, 2).any(axis=1), f"reaches {OUTSIDE}", "")
    return without_rows(table, analysis.disclosure.hidden(outcome, times).any(axis=1))


def odds_ratios(analysis: Analysis) -> pd.DataFrame:
    table = inference.odds_ratios(analysis.fit, errors=analysis.errors, alpha=analysis.alpha).drop(columns="std_error")
    small = analysis.disclosure.small_classes()
    return estimates(
        without_classes(table, small | small[-1], analysis.fit), analysis.alpha
    )  # the last is the reference


def hazard_ratios(analysis: Analysis) -> pd.DataFrame:
    table = inference.hazard_ratios(analysis.fit, errors=analysis.errors, alpha=analysis.alpha)
    rows = [not analysis.disclosure.parameters.isdisjoint([name, *name.split(" against ")]) for name in table.index]
    table = table.rename(partial(_with_class_names, analysis.fit.classes()))
    return estimates(without_rows(table.drop(columns="std_error"), rows), analysis.alpha)


def _with_class_names(classes: pd.Index, label: str) -> str:
    """'hazard[0] against hazard[1]', with the classes' names in the brackets."""
    return re.sub(r"\[(\d+)\](?= against |$)", lambda match: f"[{classes[int(match[1])]}]", label)


def survival(analysis: Analysis) -> pd.DataFrame:
    grid = inference.survival_curves(analysis.fit, errors=analysis.errors).index.unique("time").to_numpy()
    curves = event_curves(analysis.fit, _round_times(grid)[1:], errors=analysis.errors, alpha=analysis.alpha)
    curves = without_rows(curves, analysis.disclosure.hidden_survival(curves))
    title = "cumulative incidence" if "cause" in curves.index.names else "survival"
    return estimates(curves.rename("{:.10g}".format, level="time"), analysis.alpha, title)


def explained_variance(analysis: Analysis) -> pd.DataFrame | str:
    table = inference.explained_variance(analysis.fit, analysis.X)
    if table.empty:
        return "A model with no assumed shape has no residual, and so no share of variance that it explains."
    thin = table.index.isin(wave_names(analysis.fit.model)[analysis.disclosure.thin_waves()])
    small = table.columns.isin(
        [f"class_{label}" for label in analysis.fit.classes()[analysis.disclosure.small_classes()]]
    )
    return by_class(without_cells(table, thin[:, None] | small), "z.3f", analysis.fit.classes())


def intraclass_correlations(analysis: Analysis) -> pd.DataFrame:
    """Of several outcomes, each has its rows. Those of the growth factors and of membership come once."""
    tables = []
    for process in analysis.fit.model.repeated:
        times = _shown_times(analysis, process.name)
        options: dict[str, Any] = {"outcome": process.name, "errors": analysis.errors, "alpha": analysis.alpha}
        tables.append(inference.intraclass_correlations(analysis.fit, times, **options))
    table = pd.concat(tables)
    table = table[~table.index.duplicated()]
    return estimates(without_classes(table, analysis.disclosure.small_classes(), analysis.fit), analysis.alpha)


def fit_indices(model: LatentGrowthCurve) -> pd.DataFrame | str:
    """The table, or why there is none."""
    try:
        indices = model.fit_indices()
    except ValueError as refusal:
        return f"The growth curve has no test of fit here. {refusal}"
    robust = {name.removesuffix("_robust"): value for name, value in indices.filter(like="_robust").items()}
    rows = {"ML": indices, "robust": pd.Series({**robust, "df": indices["df"]})}
    columns: dict[str, Any] = {"chi2": ("χ²", ".2f"), "df": ("df", ".0f"), "p_value": ("p", p_text)}
    columns |= {name: (name.upper(), ".3f") for name in ("rmsea", "cfi", "tli", "srmr")}
    return formatted(pd.DataFrame(rows).T.rename_axis("test"), columns)


def mediation(analysis: Analysis) -> pd.DataFrame | None:
    tables = []
    for predictor in analysis.covariates["growth"]:
        with suppress(ValueError):  # it has no indirect effect
            tables.append(inference.mediation(analysis.fit, predictor, errors=analysis.errors, alpha=analysis.alpha))
    if not tables:
        return None
    return estimates(
        without_classes(pd.concat(tables), analysis.disclosure.small_classes(), analysis.fit), analysis.alpha
    )
