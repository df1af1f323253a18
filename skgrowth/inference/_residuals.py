"""Where the model and the data disagree."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import chi2, f

from skgrowth._data.panel import Panel
from skgrowth._model.mixture import FittedMixture
from skgrowth._optimize.curvature import cluster_scores, whitened_scores
from skgrowth._optimize.outliers import departures
from skgrowth._results.clusters import cluster_codes, parts_with, total_with
from skgrowth._results.naming import wave_names
from skgrowth._results.results import FitResults, Fitted, results_of
from skgrowth._utils.typing import Floats, Integers, Table
from skgrowth.inference._errors import curvature_of

SIMULATED_CELLS = 1_000_000


def residuals(model: Fitted, X: Table) -> pd.DataFrame:
    """Every observation's residual from the mean curve of the subject's most probable class.

    Returns
    -------
    DataFrame
        Indexed by ``subject`` and ``wave``: ``time``, ``class``, ``observed``, ``expected``, ``residual``, and
        ``standardised``, the residual over the class's model-implied SD at that wave.

    See Also
    --------
    residual_summary : Residuals by class and wave.
    subject_influence : Each subject's distance and pull on the estimates.
    skgrowth.plots.ResidualDisplay : Draw the residuals.
    """
    fit = results_of(model, X)
    frame, panel = fit.subjects(X)
    assigned = fit.mixture.evaluate(panel)[1].argmax(axis=1)
    return _with_names(residual_table(fit.mixture, panel, assigned, frame.index), fit)


def _with_names(table: pd.DataFrame, fit: FitResults) -> pd.DataFrame:
    """A table with a column of classes by number, under their names if they have any."""
    return table.assign(**{"class": fit.classes()[table["class"].to_numpy()].values})


def residual_table(mixture: FittedMixture, panel: Panel, assigned: Integers, subjects: pd.Index) -> pd.DataFrame:
    """The table of `residuals`, for a panel whose rows are labelled by `subjects`."""
    parts = [_in_own_class(mixture, *each) for each in parts_with(panel, assigned)]
    means, variances = map(np.concatenate, zip(*parts, strict=True))
    subject, wave = np.nonzero(panel.observed)
    means, variances = means[subject, wave], variances[subject, wave]
    observed = panel.y[subject, wave]
    columns = {
        "time": np.broadcast_to(panel.times, panel.y.shape)[subject, wave],
        "class": assigned[subject],
        "observed": observed,
        "expected": means,
        "residual": observed - means,
        "standardised": (observed - means) / np.sqrt(variances + 1e-300),
    }
    index = [subjects.to_flat_index()[subject], wave_names(mixture.model)[wave]]
    return pd.DataFrame(columns, index=pd.MultiIndex.from_arrays(index, names=["subject", "wave"]))


def _in_own_class(mixture: FittedMixture, panel: Panel, assigned: Integers) -> list[Floats]:
    """Each subject's means and variances in the class that they are assigned to."""
    return [each[np.arange(len(panel)), assigned] for each in mixture.wave_moments(panel)]


def residual_summary(model: Fitted, X: Table) -> pd.DataFrame:
    """Residuals by class and wave, with each subject weighted by their posteriors.

    Returns
    -------
    DataFrame
        Indexed by ``class`` and ``wave``: the weighted count ``n``; the mean ``time``, ``observed``, ``expected`` and
        ``residual``; and ``standardised_mean`` and ``standardised_sd``, which should be near 0 and 1. Dropout that
        depends on earlier outcomes moves them even if the model is right.

    See Also
    --------
    residuals : The residual of every observation.
    moment_check : Observed and implied skewness and kurtosis.
    """
    fit = results_of(model, X)
    mixture, panel = fit.mixture, fit.subjects(X)[1]

    def sums(part: Panel, posteriors: Floats) -> list[Floats]:
        (means, variances), y = mixture.wave_moments(part), part.y[:, None]
        weights = (part.weights[:, None] * posteriors)[:, :, None] * part.observed[:, None]
        standardised = (y - means) / np.sqrt(variances + 1e-300)
        values = np.ones(1), part.times[:, None], y, means, y - means, standardised, standardised**2
        return [(weights * np.nan_to_num(each)).sum(axis=0) for each in values]

    n, *totals = total_with(panel, mixture.evaluate(panel)[1], sums)
    names = "time", "observed", "expected", "residual", "standardised_mean", "standardised_sd"
    columns = {"n": n, **dict(zip(names, totals / np.where(n > 0, n, np.nan), strict=True))}
    columns["standardised_sd"] = np.sqrt(np.maximum(columns["standardised_sd"] - columns["standardised_mean"] ** 2, 0))
    index = pd.MultiIndex.from_product([fit.classes(), wave_names(fit.model)], names=["class", "wave"])
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index=index)


def subject_influence(model: Fitted, X: Table) -> pd.DataFrame:
    """Each subject's distance from their class, and their pull on the estimates.

    Returns
    -------
    DataFrame
        Indexed like X: the most probable ``class``; ``n_visits``; ``log_likelihood``; ``distance``, the squared
        Mahalanobis distance from that class's curve, and for Gaussian or t outcomes its ``p_value``; and
        ``influence``, Cook's generalised distance s' inv(H) s. That approximates twice the log-likelihood that the full
        data lose when the estimates are computed without the subject; above 1, look at the subject.
        With ``nested``, the log-likelihood and the distance are those of the subject's own data, whatever their
        cluster, and the influence is that of their whole cluster.

    See Also
    --------
    outlying_subjects : The members of a class of a few outliers.
    residuals : The residual of every observation.

    References
    ----------
    Cook, R. D. and Weisberg, S. (1982). Residuals and Influence in Regression. Chapman & Hall.
    """
    fit = results_of(model, X)
    frame, panel = fit.subjects(X)
    posteriors = fit.mixture.evaluate(panel)[1]
    alone = replace(panel, independent=True) if fit.model.roles.cluster else panel
    table = pd.concat([_distances(fit.mixture, *each) for each in parts_with(alone, posteriors.argmax(axis=1))])
    return _with_names(table.assign(influence=_influence(fit, panel)).set_axis(frame.index), fit)


def _influence(fit: FitResults, panel: Panel) -> Floats:
    observed, clusters = curvature_of(fit).observed, cluster_codes(panel)
    if clusters is None:
        parts = [(whitened_scores(fit.mixture, part, observed) ** 2).sum(axis=1) for part in panel.parts()]
        squares = np.concatenate(parts)
    else:  # a subject in a cluster has no score of their own
        squares = (cluster_scores(fit.mixture, panel, clusters, observed) ** 2).sum(axis=1)[clusters]
    return squares * (panel.weights**2 if fit.weight_type == "sampling" else panel.weights > 0)


def _distances(mixture: FittedMixture, panel: Panel, assigned: Integers) -> pd.DataFrame:
    """The other columns of `subject_influence`, for one part of the panel."""
    values, rows, normal = mixture.evaluate(panel)[0], np.arange(len(panel)), mixture.model.gaussian.all()
    if normal:  # in a given class, the log-density falls from its peak at the mean by half the squared distance
        placed = replace(panel.history(), known=assigned)
        at_mean = np.where(panel.observed, mixture.wave_moments(panel)[0][rows, assigned], np.nan)
        distance = 2 * (mixture.normal.evaluate(placed.with_grids(y=at_mean))[0] - mixture.normal.evaluate(placed)[0])
    else:
        distance = mixture.distances(panel)[rows, assigned]
    columns = {
        "class": assigned,
        "n_visits": panel.n_visits,
        "log_likelihood": values,
        "distance": distance,
        "p_value": _chance_of(distance, mixture, panel, assigned) if normal else np.nan,
    }
    return pd.DataFrame(columns)


def _chance_of(distance: Floats, mixture: FittedMixture, panel: Panel, classes: Integers) -> Floats:
    """That of a larger one. Under a t, the distance in the scale matrix is the number of visits times an F."""
    scale, counts = mixture.model.scale, panel.n_visits
    if not scale:
        return chi2.sf(distance, counts)
    tails = np.take_along_axis(scale.tail(mixture.cells(panel)), classes[None], axis=0)[0]
    return f.sf(distance / (1 - 2 * tails) / np.maximum(counts, 1), counts, 1 / tails)


def outlying_subjects(model: Fitted, X: Table) -> pd.DataFrame:
    """The members of any class that the fit labelled as a few outlying subjects, and what sets each apart.

    Returns
    -------
    DataFrame
        Indexed like X: the ``class``; the ``wave`` at which the subject lies farthest from the nearest other class; the
        ``observed`` value there; and that distance as a ``standardised`` residual. Empty if there is no such class.

    See Also
    --------
    subject_influence : Each subject's distance and pull on the estimates.
    """
    fit = results_of(model, X)
    frame, panel = fit.subjects(X)
    outlying, assigned = list(fit.solution.outlying), fit.mixture.evaluate(panel)[1].argmax(axis=1)
    rows = np.flatnonzero(np.isin(assigned, outlying) & (panel.n_visits > 0))
    residuals = departures(fit.mixture, panel.take(rows), outlying) if len(rows) else panel.y[:0]
    waves = np.nan_to_num(np.abs(residuals), nan=-1).argmax(axis=1)
    columns = {
        "class": assigned[rows],
        "wave": wave_names(fit.model).to_numpy()[waves],
        "observed": panel.y[rows, waves],
        "standardised": residuals[np.arange(len(rows)), waves],
    }
    return _with_names(pd.DataFrame(columns, index=frame.index[rows]), fit)


def moment_check(model: Fitted, X: Table) -> pd.DataFrame:
    """The outcome's mean, SD, skewness and excess kurtosis at each wave, observed and implied by the model.

    A mixture that does not reproduce the skewness and kurtosis is missing something. Both sides are taken over the
    subjects seen at the wave, so dropout that depends on the outcome also makes them differ. A model of
    dropout or an event weights the classes by their posteriors, since they thin out at different rates. For families
    other than the Gaussian, the implied skewness and kurtosis come from a seeded simulation, as do all four
    moments of a TwoPart's amounts.

    Returns
    -------
    DataFrame
        A row for each wave, and columns such as ``observed_skewness`` and ``implied_skewness``.

    See Also
    --------
    residual_summary : Residuals by class and wave.
    residual_moments : Observed and implied means and covariances.
    """
    fit = results_of(model, X)
    mixture, panel = fit.mixture, fit.subjects(X)[1]
    centres = np.nan_to_num(panel.wave_means(panel.observations.y))

    def sums(part: Panel, own: Floats) -> list[Floats]:
        seen, (means, variances) = (part.weights[:, None] * part.observed)[:, None], mixture.wave_moments(part)
        implied = _power_sums(seen * own[:, :, None], means - centres, variances)
        return [_power_sums(seen, part.y[:, None] - centres), implied]

    chances = _chances(mixture, panel)
    observed, implied = total_with(panel, chances, sums)
    sides = {"observed": _moments(observed, centres), "implied": _moments(implied, centres)}
    normal = fit.model.gaussian & (not fit.model.scale) & (not fit.model.own_shapes)
    by_simulation = np.array([np.zeros_like(normal)] * 2 + [~normal] * 2)  # (moments, waves)
    if fit.model.roles.two_part:  # who has an amount depends on their class and their effects
        by_simulation[:, fit.model.repeated[1].waves] = True
    if by_simulation.any():
        y = _simulated(mixture, panel, chances)[:, None]
        simulated = _moments(_power_sums(np.isfinite(y).astype(float), y - centres), centres)
        sides["implied"] = list(np.where(by_simulation, simulated, sides["implied"]))
    names = ("mean", "sd", "skewness", "kurtosis")
    columns = {f"{side}_{name}": values[at] for at, name in enumerate(names) for side, values in sides.items()}
    return pd.DataFrame(columns, index=wave_names(fit.model))


def _chances(mixture: FittedMixture, panel: Panel) -> Floats:
    """Each subject's class probabilities: the posteriors if dropout or an event thins the classes, else the priors."""
    return mixture.evaluate(panel)[1] if mixture.model.other_outcomes else mixture.subject_priors(panel)


def _simulated(mixture: FittedMixture, panel: Panel, chances: Floats) -> Floats:
    """(draws, waves) outcomes from the model, for subjects drawn from the panel. Each is of a new cluster."""
    rng, shares = np.random.default_rng(0), panel.weights * panel.informative()
    rows = rng.choice(len(panel), SIMULATED_CELLS // panel.y.shape[1], p=shares / shares.sum())
    drawn = panel.take(rows).history()
    if panel.cluster is not None:
        drawn = replace(drawn, cluster=np.arange(len(drawn)))
    y = mixture.simulate(drawn, rng, chances[rows])[0].y
    return np.hstack([process.distribution.reported(y[:, process.waves]) for process in mixture.model.processes])


def _power_sums(weights: Floats, means: Floats, variances: Floats | float = 0.0) -> Floats:
    """(5, waves): the weighted sums of the powers 0 to 4 of normal variables, over (subjects, classes)."""
    m, v = np.nan_to_num(means), np.nan_to_num(variances)
    square = m * m
    powers = 1.0, m, square + v, m * (square + 3 * v), square * (square + 6 * v) + 3 * v * v
    return np.array([(weights * power).sum(axis=(0, 1)) for power in powers])


def _moments(sums: Floats, centres: Floats) -> list[Floats]:
    """The mean, SD, skewness and excess kurtosis, from `_power_sums` about the centres."""
    with np.errstate(invalid="ignore", divide="ignore"):
        m, second, third, fourth = sums[1:] / sums[0]
        variance = np.maximum(second - m**2, 0)
        third, fourth = third - 3 * m * second + 2 * m**3, fourth - 4 * m * third + 6 * m**2 * second - 3 * m**4
        return [centres + m, np.sqrt(variance), third / variance**1.5, fourth / variance**2 - 3]
