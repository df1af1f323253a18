"""Where a model's means and covariances miss, and what would help."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2

from skgrowth._data.panel import Panel, patterns_of
from skgrowth._data.roles import terms_of
from skgrowth._model.components.regressions import transfer
from skgrowth._model.mixture import FittedMixture
from skgrowth._model.mixture.core import WORKING_CELLS, precisions
from skgrowth._model.model import Model
from skgrowth._model.moments import Inputs, at_waves
from skgrowth._optimize.saturated_reference import saturated_references
from skgrowth._results.criteria import require_weight_type
from skgrowth._results.results import Fitted, results_of
from skgrowth._utils.limits import MOST_RANDOM_EFFECTS
from skgrowth._utils.typing import Floats, Table

# In the waves' (subjects or 1, waves) means and (subjects or 1, waves, waves) covariance.
Change = tuple[Floats, Floats]


def residual_moments(model: Fitted, X: Table) -> pd.DataFrame:
    """The saturated model's means and covariances beside the model's. With gaps, the former are estimates too.

    Returns
    -------
    DataFrame
        Indexed by names such as ``mean(y_0)`` and ``cov(y_0,y_1)``, for the waves and their covariances with the
        covariates: ``observed``, ``implied``, ``residual``, and ``standardised``, the residual over the observed SDs.
        Those beyond 0.1 deserve a look. Waves that were never seen together have no row.

    See Also
    --------
    modification_indices : Which fixed parameter would help most if freed.
    moment_check : Observed and implied skewness and kurtosis.
    """
    fit = results_of(model, X)
    roles, scaling, rows = fit.model.roles, fit.model.scaling, {}
    for group, reference in enumerate(saturated_references(fit.model, fit.subjects(X)[1])):
        suffix = f"{{{roles.groups[group]}}}" if roles.group else ""
        mean, covariance = reference.observed_moments()
        implied_mean, implied_covariance = reference.implied_moments(fit.mixture)
        names, count, sd = reference.names, int(reference.waves.sum()), np.sqrt(np.diag(covariance))
        units = np.pad(scaling.units[reference.waves], (0, len(mean) - count), constant_values=1)
        for s, centre in enumerate(scaling.centres[reference.waves]):
            rows[f"mean({names[s]}){suffix}"] = units[s] * np.array([mean[s], implied_mean[s], sd[s]]) + [
                centre,
                centre,
                0,
            ]
        for s, t in np.transpose(np.triu_indices(count, m=len(mean))).tolist():
            if (t >= count or reference.saturated.together[s, t]) and sd[t] > 0:
                name = f"var({names[s]})" if s == t else f"cov({names[s]},{names[t]})"
                rows[name + suffix] = (
                    units[s] * units[t] * np.array([covariance[s, t], implied_covariance[s, t], sd[s] * sd[t]])
                )
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["observed", "implied", "sd"])
    table["residual"] = table["observed"] - table["implied"]
    table["standardised"] = table["residual"] / table.pop("sd")
    return table.rename_axis("moment")


def modification_indices(model: Fitted, X: Table) -> pd.DataFrame:
    """Score tests of what the model holds fixed: about how far the chi-square would fall if one thing were freed.

    The candidates are ``fixed`` parameters, and for each wave its ``intercept@``, its ``loading(factor)@``, a
    covariate's direct effect ``wave~x``, its own ``var(residual@)``, and ``cov(residual@,residual@)`` with each other
    wave. They apply to all classes and to one group. With one class the information is the expected; with more, or with
    sampling weights, it is the outer product of the scores. The p-values do not allow for picking the largest.

    Parameters
    ----------
    model : fitted estimator or FitResults
    X : DataFrame or array
        The data that it was fitted to.

    Returns
    -------
    DataFrame
        Largest first: ``statistic``, ``p_value``, and the ``expected_change`` in the user's units. A candidate that
        would not be identified has no row.

    See Also
    --------
    residual_moments : Observed and implied means and covariances.
    likelihood_ratio_test : Test a model against one that contains it.

    References
    ----------
    Sörbom, D. (1989). Model modification. Psychometrika, 54.
    """
    fit = results_of(model)
    require_weight_type(fit.weight_type, "A modification index")
    mixture, panel = fit.mixture, fit.subjects(X, training=True)[1]
    panel, sampled = panel.take(panel.informative()), fit.weight_type == "sampling"
    if not fit.model.has_moments:
        raise ValueError(
            "Modification indices are for the Gaussian family alone, with no event or dropout, no clusters, and no "
            "shapes of the subjects' own. Free a parameter, and use likelihood_ratio_test."
        )
    if fit.model.covariates:
        raise ValueError(
            "With missing covariates there are no modification indices. Free a parameter, and use "
            "likelihood_ratio_test."
        )
    if fit.model.n_waves > MOST_RANDOM_EFFECTS:
        raise ValueError(f"Modification indices are for {MOST_RANDOM_EFFECTS} waves at most, not {fit.model.n_waves}.")
    directions = _directions(mixture)
    n_free, expected = fit.parameterization.tape.n_inputs, fit.n_classes == 1 and not sampled
    additions = [
        name for name, _ in _additions(mixture, fit.model.layout.cells(mixture.internal)[:1], panel.take(np.arange(1)))
    ]
    suffixes = [f"{{{group}}}" for group in fit.model.roles.groups] or [""]
    names = [*directions, *(name + suffix for suffix in suffixes for name in additions)]
    gradient, information = np.zeros(len(names)), np.zeros((len(names),) * 2)
    size = max(1, WORKING_CELLS // (len(names) * fit.model.n_waves ** (1 if fit.model.roles.times else 2)))
    for group in range(fit.model.layout.n_groups):
        at = np.r_[: len(directions), len(directions) + group * len(additions) + np.arange(len(additions))]
        for piece in (panel if panel.group is None else panel.take(panel.group == group)).parts(size):
            scores, products = _scores(mixture, group, piece, list(directions.values()), expected)
            gradient[at] += piece.weights @ scores
            information[np.ix_(at, at)] += products if expected else scores.T * piece.weights ** (1 + sampled) @ scores

    scale = np.sqrt(np.maximum(np.diag(information), 1e-300))
    scale[:n_free] = np.maximum(scale[:n_free], 1e-3)  # a direction across a boundary has none
    information /= np.outer(scale, scale)
    across = information[n_free:, :n_free]
    # What is left of each candidate's information, given the free parameters (Sörbom, 1989).
    inverse = np.linalg.pinv(information[:n_free, :n_free], 1e-9, hermitian=True)
    left = np.diag(information)[n_free:] - (across @ inverse * across).sum(axis=1)
    kept = left > 1e-6
    slope, left = (gradient / scale)[n_free:][kept], left[kept]
    columns = {
        "statistic": slope**2 / left,
        "p_value": chi2.sf(slope**2 / left, 1),
        "expected_change": slope / left / scale[n_free:][kept],
    }
    table = pd.DataFrame(columns, index=np.array(names[n_free:])[kept])
    return table.rename_axis("name").sort_values("statistic", ascending=False, kind="stable")


def _directions(mixture: FittedMixture) -> dict[Any, Floats]:
    """In the internal parameters: those of the free parameters, then of the fixed ones."""
    parameterization = mixture.parameterization
    jacobian = parameterization.tape.evaluate(parameterization.unconstrained(mixture.internal[None])[0])[1]
    cells = np.arange(parameterization.n_cells)
    fixed = [p for p in parameterization.parameters if p.fixed is not None]
    return dict(enumerate(jacobian.T)) | {p.label: np.outer(np.isin(cells, p.cells), p.loading).ravel() for p in fixed}


def _scores(
    mixture: FittedMixture, group: int, panel: Panel, directions: list[Floats], expected: bool
) -> tuple[Floats, Any]:
    """Each subject's scores for all the candidates and, if wanted, their expected information."""
    model, inputs = mixture.model, Inputs.of(mixture.model, panel)
    posteriors, information = mixture.evaluate(panel)[1], None
    scores = mixture.scores(panel) @ np.transpose(directions)
    added = np.zeros((len(panel), 1 if model.layout.residual_waves else 0))
    for k in range(mixture.parameterization.n_classes if expected or model.layout.residual_waves else 0):
        cell = k * model.layout.n_groups + group
        internal = model.layout.cells(mixture.internal)[[cell]]
        parts = at_waves(model, internal, inputs)
        changes = [change for _, change in _additions(mixture, internal, panel)]
        if expected:
            in_cell = [each.reshape(-1, model.layout.size)[cell] for each in directions]
            changes = [_slope(model, internal, inputs, each) for each in in_cell] + changes
        means = np.stack([np.broadcast_to(mean, panel.y.shape) for mean, _ in changes], axis=1)
        spreads = np.stack(np.broadcast_arrays(*(spread for _, spread in changes)), axis=1)
        precision = precisions(parts.covariance(), panel.observed)
        solved = np.einsum("nst,nt->ns", precision, np.nan_to_num(model.scaling.standardised(panel.y) - parts.mean()))
        surprise = (solved[:, :, None] * solved[:, None, :] - precision).reshape(len(panel), -1, 1) / 2
        own = (means @ solved[:, :, None] + spreads.reshape(*spreads.shape[:2], -1) @ surprise)[..., 0]
        added = added + posteriors[:, [k]] * own[:, len(directions) * expected :]
        if expected:
            information = _information(panel, precision, means, spreads)
    return np.hstack([scores, added]), information


def _information(panel: Panel, precision: Floats, means: Floats, spreads: Floats) -> Floats:
    """The expected information of normal data: dm' P dm + tr(P dS P dS) / 2, with P the precision."""
    total = np.tensordot(means @ precision * panel.weights[:, None, None], means, axes=([0, 2], [0, 2]))
    rows, weights = np.arange(len(panel)), panel.weights
    if len(spreads) == 1:  # subjects with the same gaps have the same information about covariances
        members = patterns_of(panel.observed)[1]
        rows, weights = np.unique(members, return_index=True)[1], np.bincount(members, weights).astype(float)
    for row, weight in zip(rows, weights, strict=True):
        halves = precision[row] @ spreads[row if len(spreads) > 1 else 0]
        total += weight / 2 * np.tensordot(halves, halves, axes=([1, 2], [2, 1]))
    return total


def _slope(model: Model, internal: Floats, inputs: Inputs, direction: Floats) -> Change:
    """How a cell's moments change along a direction, by central differences."""
    step = 1e-6 / max(np.abs(direction).max(), 1e-300)
    up, down = (at_waves(model, internal + sign * step * direction, inputs) for sign in (1, -1))
    return (up.mean() - down.mean()) / (2 * step), (up.covariance() - down.covariance()) / (2 * step)


def _additions(mixture: FittedMixture, internal: Floats, panel: Panel) -> Iterator[tuple[str, Change]]:
    """What one unit of each parameter that the model lacks would do to the standardised moments of a (1, size) cell."""
    model, factors, labels = mixture.model, mixture.model.factors, mixture.model.roles.outcome
    parts = at_waves(model, internal, Inputs.of(model, panel))
    reach = (np.eye(model.n_waves) if parts.lags is None else parts.lags[0]).T / model.scaling.units[:, None]
    none = np.zeros((1, model.n_waves)), np.zeros((1, model.n_waves, model.n_waves))

    def both_ways(one: Floats, other: Floats) -> Floats:
        product = one[:, None] * np.atleast_2d(other)[:, None, :]
        return product + product.swapaxes(1, 2)

    means = mixture.as_factors(internal, parts.coefficients)
    sources = (factors.inverse_loadings @ transfer(model, internal)[0])[:, : model.layout.n_random]
    covariances = sources @ parts.psi @ parts.loadings.swapaxes(1, 2)  # of the factors with the waves
    waves = [wave for each in model.layout.residual_waves for wave in each]
    for wave in waves:
        yield f"intercept@{labels[wave]}", (reach[[wave]], none[1])
        yield f"var(residual@{labels[wave]})", (none[0], both_ways(reach[wave], reach[wave]) / 2)
        for j in factors.columns[model.owners[wave]]:
            change = means[:, [j]] * reach[wave], both_ways(reach[wave], covariances[:, j])
            yield f"loading({factors.names[j]})@{labels[wave]}", change
        for (_, term), values in zip(terms_of(model.roles.growth), panel.growth.T, strict=True):
            yield f"{labels[wave]}~{term}", (values[:, None] * reach[wave], none[1])
    for s, t in combinations(waves, 2):
        yield f"cov(residual@{labels[s]},residual@{labels[t]})", (none[0], both_ways(reach[s], reach[t]))
